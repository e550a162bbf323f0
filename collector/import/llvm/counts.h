/* What every LLVM profile gives: counts by function name. It is held in memory whole, with 8 bytes for each count. */
#pragma once

#include "common/base/vec.h"

enum llvm_profile_kind {
	LLVM_PROFILE_RAW,
	LLVM_PROFILE_TEXT,
	LLVM_PROFILE_SAMPLE,
};

/* One name may come several times: with different hashes, or from profiles that were joined. */
struct llvm_function {
	char *name;	     /* mangled; an instrumented static is "file;name", or "file:name" from older compilers */
	size_t first, count; /* its part of the profile's counts */
	size_t build_id;     /* 1 + the index of its binary in `build_ids`, or 0 if the file does not say */
	uint64_t head;	     /* sample profiles: the calls of it */
	uint64_t total;	     /* sample profiles: the largest total stated for it or for code inlined into it */
	uint64_t max_target; /* the largest count of a call target or of another profiled value */
};

/* All zeroes is an empty one. */
struct llvm_profile {
	enum llvm_profile_kind kind;
	bool byte_coverage;	  /* every count is 1 (entered) or 0 */
	bool entry_only;	  /* only function entries were instrumented */
	struct strings build_ids; /* lower-case hex, distinct; only raw profiles have any */
	VEC(struct llvm_function) functions;
	VEC(uint64_t) counts; /* counters, or a sample profile's body lines, the inlined ones included */
};
