/* Named stacks summed up by one property. */
#pragma once

#include "analysis/stacks/call_tree.h"

enum grouping {
	GROUP_FUNCTION, /* the one whose code it is */
	GROUP_INLINED,	/* the innermost, whether it was inlined or not */
	GROUP_LINE,
	GROUP_FILE,
	GROUP_THREAD,
	GROUPINGS,
};

struct stack_row {
	uint32_t thread;
	struct frame_line at; /* the first that was met. Code without lines is grouped by function, or by binary */
	struct count self;    /* the stacks that end in it */
	struct count total;   /* those that have it anywhere, each once */
	const struct stack_count *last;
};

DEFINE_VEC(stack_rows, struct stack_row)

/* By falling `self`, or by falling `total`. Linear in the frames of all stacks. */
struct stack_rows stack_rows_of(const struct named_stacks *named, enum grouping by, bool by_total);
