/* Gathers the traits of a recording as it is read, in any order. All zeroes is an empty one. */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "common/base/vec.h"
#include "common/model/traits.h"

struct trait_sums {
	uint64_t sums[TRAITS];
	uint64_t samples, shown[TRAITS]; /* how many samples or records showed each */
	VEC(uint64_t) events;		 /* the hash of each one's name, or 0 if it is unknown */
};

/* What a sample's address is. Its record may have another, once the text's has been placed. */
enum shown_address {
	SHOWN_NONE,
	SHOWN_ADDRESS,
	SHOWN_LEAF
};

/* In the order of their indexes. */
void trait_sums_add_event(struct trait_sums *sums, const char *name);
void trait_sums_add_mapping(struct trait_sums *sums, const struct perf_record *record);
/* A time or a period of 0 is not shown. */
void trait_sums_add_sample(struct trait_sums *sums, const struct perf_record *record, enum shown_address how,
			   uint64_t address);
/* `code_hash` is that of TRAIT_CODE, or NULL. */
struct traits trait_sums_finish(const struct trait_sums *sums, const char *code_hash);
