/*
 * Where in a sample profile an instruction counts: at its pseudo-probes if the binary has any, and else at its source
 * line. Both follow llvm-profgen.
 */
#pragma once

#include "analysis/binary/code/program.h"
#include "analysis/export/llvm/names.h"
#include "analysis/export/llvm/tree.h"
#include "analysis/heat/function_heat.h"

struct sample_places {
	struct program *program;
	bool by_probes;
	bool flow_sensitive; /* the discriminators are */
	struct function_names names;

	/* What the instructions so far have shown. */
	bool has_discriminators, has_unique_names;

	struct pseudo_probes probes;
	struct map sampled;	 /* the probed functions whose own code has counts or is in a context, by GUID */
	struct debug_info *info; /* these two are NULL with probes */
	struct inline_stacks *stacks;
	struct source_frames frames;
	struct sample_path path;
};

/*
 * `places` is all zeroes; clear it after a failure too. `sampled` are the functions that have counts. -ENODATA if the
 * binary has neither probes nor DWARF.
 */
int sample_places_open(struct sample_places *places, struct program *program, const struct function_list *sampled,
		       struct error *err);
void sample_places_clear(struct sample_places *places);

/*
 * These three append to a path. The first returns how many rounds of the source's loop one run of the instruction
 * stands for, if it is unrolled or vectorized. Each returns 0 and appends nothing if there is no such place.
 */
uint64_t sample_places_add_line(struct sample_places *places, uint64_t vaddr, struct sample_path *path);
bool sample_places_add_probe(const struct sample_places *places, const struct pseudo_probe *probe,
			     struct sample_path *path);
bool sample_places_add_call(struct sample_places *places, uint64_t vaddr, struct sample_path *path);

/* With 0 runs, its places are only listed: to clang a place with 0 is cold, and one that is absent is unknown. */
void sample_places_count(struct sample_places *places, struct sample_tree *tree, const struct instruction *instruction,
			 uint64_t runs);
/* The place of the call at this address, which is added if it is new. NULL if it has none. */
struct sample_node *sample_places_reach_call(struct sample_places *places, struct sample_tree *tree, uint64_t vaddr);

/* Every file has its own function of such a name, so the counts of one would be applied to all. */
bool sample_name_is_ambiguous(const char *name);
