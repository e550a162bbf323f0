/* Ranks a binary's hot branches by how far the compiler's probabilities are from the measured ones. */
#pragma once

#include "analysis/annotate/annotate.h"

/* A branch is hot unless the binary's busiest has more than this many times its observations. */
#define DRIFT_HOT_RATIO 1000

struct drift_request {
	uint64_t min_count; /* observations that a branch needs: see docs/reference/annotate.md */
	uint64_t limit;
	const struct function *function; /* NULL for all */
};

struct branch {
	const struct function *function;
	uint64_t vaddr;
	uint32_t position; /* of its block in the function's graph */
	uint64_t observations;
	double drift;
	bool within_noise;
};

DEFINE_VEC(branches, struct branch)

struct drift {
	bool estimated;		    /* from IP samples */
	uint64_t min_count;	    /* the request's, or more if the binary is busy */
	size_t undecided, too_rare; /* branches that are left out */
};

/* Both results start as zeroes. The worst branch comes first. Disassembles each function that has counts, in turn. */
int drift_rank(const struct annotated_binary *binary, const struct drift_request *request, struct branches *branches,
	       struct drift *drift, struct error *err);
