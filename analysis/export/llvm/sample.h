/*
 * The sample profile for clang -fprofile-sample-use, from counts by address and DWARF. With ranges it is the one that
 * llvm-profgen makes; docs/reference/export.md has the rules. Linear in the counts and in the code of their functions.
 */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "analysis/export/llvm/tree.h"

/* From IP samples, a count is the samples for each instruction of a block times this, so that one does not vanish. */
#define SAMPLE_IP_SCALE 100

struct sample_profile {
	struct sample_tree tree; /* settled */
	bool from_ranges;

	/* Ranges or IP samples: all, those that fit no run of instructions, and those in functions without DWARF. */
	uint64_t records, dropped, undescribed;
	char *dwarf_problem; /* a sentence, or NULL */
	bool has_discriminators, has_unique_names, lacks_start_lines, has_gcc_code;
};

/*
 * `profile` is by link-time address, and `samples` all zeroes; clear it after a failure too. -ENODATA without DWARF or
 * if no line gets a count, -ENOTSUP if the discriminators have another encoding.
 */
int sample_profile_build(struct sample_profile *samples, struct program *program, const struct profile *profile,
			 struct error *err);
void sample_profile_clear(struct sample_profile *samples);
