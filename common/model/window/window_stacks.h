/*
 * The call stacks of a window. A frame lies in a series, which tells its process, event and image, so an image that is
 * only in frames is identified like one that was sampled. Stacks are samples of their own, and add to no series'
 * counts.
 */
#pragma once

#include "common/model/window/series.h"
#include "common/model/window/stack_tree.h"

struct stack_frame {
	struct image *image;
	uint64_t offset;
};

struct window_stacks {
	struct stack_tree tree;	     /* a node's `binary` is a position in `series` */
	VEC(struct series *) series; /* borrowed; NULL where the filter has removed one */
	struct count_table counts;   /* `from` is the innermost node, and `to` is thread * STACK_KINDS + end */
	struct strings threads;	     /* raw */
	struct map thread_index;
};

/* Whether one of `counts` is of this event. A stack goes when the filter removes the series of its innermost frame. */
static inline bool window_stack_is_of(const struct window_stacks *stacks, const struct count *count, unsigned event)
{
	const struct series *series = stacks->series.items[stacks->tree.nodes.items[count->from].binary];

	return series && series->event == event;
}

/* What a node in this series has as its `binary`. */
uint32_t window_stacks_slot(struct window_stacks *stacks, struct series *series);
/* An estimate of its memory. */
size_t window_stacks_bytes(const struct window_stacks *stacks);
void window_stacks_clear(struct window_stacks *stacks);
