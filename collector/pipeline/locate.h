/* The pipeline's state, and the search for the series that the counts at an address go to. */
#pragma once

#include "collector/pipeline/task_table.h"
#include "common/model/window/window.h"

struct call_stack;
struct unwind_table;

struct machine {
	struct task_table tasks;
	struct window *window; /* the open one; the source owns it and swaps it */
	struct image *kernel, *unmapped;
	uint64_t kernel_slide; /* taken off kernel addresses */
	bool kernel_hidden;    /* the slide is unknown, so kernel samples keep no address */
	uint64_t samples;
	uint64_t walked_frames;	 /* in copies of stacks, with one more for each stack that is complete or placed */
	uint64_t branch_entries; /* without the empty ones */

	/* These may be NULL, and are called with the task hooks' context. */
	const struct unwind_table *(*table_for)(void *context, struct image *image); /* NULL if it is not at hand */
	void (*series_began)(void *context, struct task *task, const struct series *series);
	/* For a sample that has branch records as well as this stack, once both are counted. True if it placed any. */
	bool (*place_branches)(void *context, struct task *task, const struct perf_record *record,
			       const struct call_stack *stack);
};

/* On x86-64 and AArch64 alike. */
#define KERNEL_SPACE (UINT64_C(1) << 63)

/* A stretch of a process's addresses, and where its counts go. Valid until the next record. */
struct location {
	struct series *series; /* NULL if it is unmapped, or the window is full */
	const struct image *image;
	uint64_t start, size;
	uint64_t shift; /* added to an address, gives its offset in the image */
};

struct location machine_locate(struct machine *machine, struct task *task, const struct perf_record *record,
			       uint64_t address);

/* Adds the series if the window lacks it. NULL if the window is full. `mapping` may be NULL. */
struct series *machine_find_series(struct machine *machine, struct task *task, const struct perf_record *record,
				   struct image *image, const struct mapping *mapping, uint64_t address);

static inline bool has_series(const struct machine *machine, const struct task *task, const struct mapping *mapping,
			      const struct perf_record *record)
{
	return mapping->window_serial == machine->window->serial && mapping->series &&
	       mapping->series->process == task->process && mapping->series->event == record->event;
}

static inline struct series *mapping_series(struct machine *machine, struct task *task,
					    const struct perf_record *record, struct mapping *mapping, uint64_t address)
{
	if (!has_series(machine, task, mapping, record)) {
		mapping->series = machine_find_series(machine, task, record, mapping->image, mapping, address);
		mapping->window_serial = machine->window->serial;
	}
	return mapping->series;
}

static inline struct series *task_series(struct machine *machine, struct task *task, const struct perf_record *record,
					 struct image *image)
{
	if (task->window_serial != machine->window->serial || !task->series || task->series->image != image ||
	    task->series->process != task->process || task->series->event != record->event) {
		task->series = machine_find_series(machine, task, record, image, NULL, 0);
		task->window_serial = machine->window->serial;
	}
	return task->series;
}
