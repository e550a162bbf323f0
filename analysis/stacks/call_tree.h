/* Call stacks by the names of their functions. Builds of one path share their frames, so a tree spans deploys. */
#pragma once

#include "analysis/export/interned.h"
#include "common/model/profile.h"
#include "common/model/stack.h"

/* A function of a binary. The texts are inert. */
struct named_frame {
	char *name, *binary; /* the binary is "" for the frame that stands for the missing callers of a stack */
	enum binary_kind kind;
	uint32_t binary_at; /* the first of the stacks' binaries in which it was met */
	uint64_t vaddr;	    /* there, of the function whose code holds it; 0 if there is none */
};

struct frame_line {
	uint32_t frame;
	uint32_t file, line; /* a position in `files`, and 0 if the line is unknown */
};

/* What a node's address is in: a function, and then those inlined into it. Never empty. */
struct place {
	uint32_t first_line, depth;
};

struct named_stacks {
	struct stacks stacks;
	bool keeps_namesakes_apart; /* set beforehand: a frame is then of one build and one address */
	struct place *places;	    /* one for each node */
	VEC(struct frame_line) lines;
	VEC(struct named_frame) frames;
	struct strings files; /* inert */
	struct interned frame_numbers, file_numbers;
};

/* Each returns a position, and copies what is new. The frame's texts may be raw. */
uint32_t named_stacks_frame(struct named_stacks *named, const struct named_frame *frame);
uint32_t named_stacks_file(struct named_stacks *named, const char *raw);
void named_stacks_clear(struct named_stacks *named);

/* "complete", "no_table" and so on, and the same for people. */
const char *stack_end_name(enum stack_end end);
const char *stack_end_text(enum stack_end end);

struct call_node {
	uint32_t parent; /* a lower position, or STACK_ROOT */
	uint32_t frame;
	bool inlined;
	uint64_t count, self_count; /* with and without what it called */
	double weight, self_weight;
};

struct call_tree {
	VEC_FIELDS(struct call_node);
	struct map children;
	uint64_t samples;
	double weight;
};

/* A stack whose walk ended early hangs below a frame "[incomplete: WHY]", which this adds to `named`. */
struct call_tree call_tree_of(struct named_stacks *named);
void call_tree_clear(struct call_tree *tree);

enum call_view {
	CALLS_THROUGH, /* the whole stacks */
	CALLS_TO,      /* upside down, from the outermost chosen frame to its callers */
	CALLS_FROM,    /* from the innermost chosen frame to what it called */
};

/* Of the stacks with a frame for which `chosen` is true. Each counts once, however often it recurses. */
struct call_tree call_tree_around(const struct call_tree *tree, const bool *chosen, enum call_view view);

DEFINE_VEC(call_order, uint32_t)

/*
 * The nodes of the heaviest paths, down to `min_weight`. Each comes before its children, and those by falling weight.
 * O(n log n).
 */
struct call_order call_tree_hottest(const struct call_tree *tree, size_t paths, double min_weight);
/* A line "outer;inner COUNT" for each stack. Counts are scaled by their weights if the period varied. */
void call_tree_fold(const struct call_tree *tree, const struct named_stacks *named, struct bytes *out);
