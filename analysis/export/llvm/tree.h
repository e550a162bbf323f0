/*
 * LLVM's sample profile in memory: functions, their lines, the targets of each line's calls, and inlined calls, which
 * nest. All zeroes is an empty tree. It owns its nodes and their names; finding or adding one is O(1).
 */
#pragma once

#include "analysis/export/export.h"

enum sample_kind {
	SAMPLE_LINE,	 /* in a function */
	SAMPLE_FUNCTION, /* at the top, or inlined at a place in another */
	SAMPLE_TARGET,	 /* of the calls in a line */
};

struct sample_place {
	uint16_t offset; /* in lines, from the function's declaration */
	uint16_t discriminator;
};

struct sample_node {
	enum sample_kind kind;
	struct sample_place place; /* zeroes for a target and at the top */
	char *name;		   /* raw; "" for a line */
	uint64_t count;		   /* of a function: the bytes executed */
	uint64_t head;		   /* calls of a function at the top */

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
/* Call it after the last addition. Sorts, and raises each line that is not inlined to the sum of its targets. */
void sample_tree_settle(struct sample_tree *tree);

struct sample_body {
	double count;
	size_t lines;
};

/* The lines of a function, with those of all that is inlined into it. */
struct sample_body sample_node_body(const struct sample_node *function);
/* As the text that clang reads. */
void sample_tree_write(const struct sample_tree *tree, struct export *export);
