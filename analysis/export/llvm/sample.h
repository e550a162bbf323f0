/*
 * The sample profile for clang -fprofile-sample-use, from counts by address and pseudo-probes or DWARF. With ranges it
 * is the one that llvm-profgen makes; docs/reference/export.md has the rules. Linear in the counts and in the code of
 * their functions.
 */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "analysis/export/llvm/contexts/input.h"
#include "analysis/export/llvm/tree.h"

struct sample_profile {
	struct sample_tree tree; /* settled */
	bool from_ranges, by_probes, flow_sensitive;
	bool from_placed; /* its contexts are those of the branch records themselves */

	/* Ranges or IP samples: all, those that fit no run of instructions, and those in functions that are not
	 * described. */
	uint64_t records, dropped, undescribed;
	uint64_t indirect_calls, merged_calls; /* all with a target, and those that have no place in the source */
	char *dwarf_problem;		       /* a sentence, or NULL */
	bool has_discriminators, has_unique_names, lacks_start_lines, has_gcc_code, lacks_call_probes;
};

/*
 * `profile` is by link-time address. If it has no ranges, those of `estimate` are used; see flow/estimate.h.
 * With `contexts`, the result is context-sensitive. `samples` is all zeroes; clear it after a failure too. -ENODATA if
 * the binary has neither probes nor DWARF, or if nothing gets a count.
 */
int sample_profile_build(struct sample_profile *samples, struct program *program, const struct profile *profile,
			 const struct profile *estimate, const struct context_input *contexts, struct error *err);
void sample_profile_clear(struct sample_profile *samples);
