/*
 * LLVM's sample profile in memory: functions, their lines, the targets of each line's calls, and inlined calls, which
 * nest. All zeroes is an empty tree. It owns its nodes and their names; finding or adding one is O(1).
 */
#pragma once

#include "analysis/export/export.h"

/* With which a build is fit to be sampled. */
#define SAMPLE_LINE_FLAGS "-g -fdebug-info-for-profiling"
#define SAMPLE_PROBE_FLAGS "-g -fpseudo-probe-for-profiling"

enum sample_kind {
	SAMPLE_LINE,	 /* or a pseudo-probe, in a function */
	SAMPLE_FUNCTION, /* at the top, or inlined at a place in another */
	SAMPLE_TARGET,	 /* of the calls in a line */
};

struct sample_place {
	uint32_t offset; /* in lines from the function's declaration, or the index of a pseudo-probe */
	uint32_t discriminator;
};

static inline uint64_t sample_place_order(struct sample_place place)
{
	return (uint64_t)place.offset << 32 | place.discriminator;
}

struct sample_frame {
	const char *name; /* borrowed */
	uint64_t checksum;
	struct sample_place place;
};

/* The way to a place: the calls that lead to it, outermost first, and then the place itself. */
DEFINE_VEC(sample_path, struct sample_frame)

/* Drops the frames up to the last call whose pseudo-probe the compiler has lost. */
void sample_path_cut(struct sample_path *path);

struct sample_node {
	enum sample_kind kind;
	struct sample_place place; /* zeroes for a target and at the top */
	char *name;		   /* raw; "" for a line */
	uint64_t count;		   /* of a function: the bytes executed, or the sum of its probes */
	uint64_t head;		   /* calls of a function at the top */
	uint64_t checksum;	   /* of a function with pseudo-probes, and else 0 */
	bool is_context;	   /* its name is an inert calling context, without the brackets */
	bool was_inlined;	   /* of a context: in the sampled build */

	/* At the top: the first code that counted for it, borrowed from the layout, and the ranges or samples there. */
	const struct function *function;
	uint64_t records;

	VEC(struct sample_node *) children;
	struct sample_node *parent;
};

struct sample_tree {
	struct sample_node root;
	struct map nodes;
};

void sample_tree_clear(struct sample_tree *tree);
/* Adds it, with a count of 0, if it is new. */
struct sample_node *sample_tree_child(struct sample_tree *tree, struct sample_node *parent, enum sample_kind kind,
				      struct sample_place place, const char *name);
void sample_tree_add_target(struct sample_tree *tree, struct sample_node *line, const char *callee, uint64_t count);
/* Call it after the last addition. Sorts, and raises each line that is not inlined to the sum of its targets, unless it
 * is a context's probe. */
void sample_tree_settle(struct sample_tree *tree);

struct sample_body {
	double count;
	size_t lines;
};

/* The lines of a function, with those of all that is inlined into it. */
struct sample_body sample_node_body(const struct sample_node *function);
/* As the text that clang reads. */
void sample_tree_write(const struct sample_tree *tree, struct export *export);
