/* Queries over the stored counts. */
#pragma once

#include "common/json.h"
#include "common/profile.h"

struct store;

/* Zero or NULL leaves a field open. Texts are inert and borrowed. */
struct store_filter {
	int64_t event_id, binary_id, process_id;
	const char *unit, *cgroup, *comm;
	int64_t since_ns, until_ns; /* a window counts if it overlaps */
};

struct stored_binary {
	int64_t id;
	enum binary_kind kind;
	char *path, *build_id; /* inert; the build-id is "" without one */
	char *identity;
	bool identified;	      /* its file was seen, so it has a layout */
	bool executable;	      /* the main program of a selected process */
	uint64_t totals[COUNT_KINDS]; /* under the filter */
	double weights[COUNT_KINDS];
};

struct stored_binaries {
	VEC_FIELDS(struct stored_binary);
};
