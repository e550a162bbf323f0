/*
 * Counts live call stacks. One that lacks an unwind table waits for it, with a copy of its bytes and the mappings
 * that its process had. Room and time are bounded, and beyond either a stack counts as far as it can be walked.
 * Collector thread only.
 */
#pragma once

#include "collector/live/stacks/table_shelf.h"
#include "collector/pipeline/locate.h"

struct stack_queue {
	struct machine *machine;
	struct table_shelf *tables;
	uint64_t counted, complete;
	int64_t kernel_ns; /* an estimate of what the copies have cost */

	uint8_t *room; /* the waiting stacks, the oldest first */
	size_t used, size;
	struct map snapshots; /* the latest of each PID */
	int64_t patience_ns;

	/* Of the walk in progress. */
	int32_t pid;
	struct image *lacking;
};

/* A recording has more room and patience than a daemon. The machine's table_for() must call stack_queue_table(). */
void stack_queue_init(struct stack_queue *queue, struct machine *machine, bool recording);
void stack_queue_clear(struct stack_queue *queue);
const struct unwind_table *stack_queue_table(struct stack_queue *queue, struct image *image);
void stack_queue_count(struct stack_queue *queue, struct task *task, const struct perf_record *record);
/* Counts the stacks that need wait no longer. */
void stack_queue_retry(struct stack_queue *queue);

static inline bool stack_queue_waits(const struct stack_queue *queue)
{
	return queue->used;
}
