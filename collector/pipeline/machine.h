/*
 * The pipeline behind every source: records in time order go in, and counts by image and file offset come out.
 * One thread only.
 */
#pragma once

#include "collector/pipeline/task_table.h"
#include "collector/pipeline/window.h"

struct machine {
	struct task_table tasks;
	struct window *window; /* the open one; the source owns it and swaps it */
	struct image *kernel, *unmapped;
	uint64_t kernel_slide; /* taken off kernel addresses */
	bool kernel_hidden;    /* the slide is unknown, so kernel samples keep no address */
	uint64_t samples;
	uint64_t branch_entries; /* without the empty ones */

	/* May be NULL. Called with the task hooks' context. */
	void (*series_began)(void *context, struct task *task, const struct series *series);
};

void machine_init(struct machine *machine, const struct task_hooks *hooks);
void machine_clear(struct machine *machine);
void machine_apply(struct machine *machine, const struct perf_record *record);
/* Counts a sample's branch stack, and not its address. */
void machine_apply_stack(struct machine *machine, const struct perf_record *record);

/*
 * Counts that another tool has added up, at runtime addresses of the record's process and under its event. A
 * COUNT_RANGE or COUNT_BRANCH passes the same filter as one from a branch stack. The weight is not read.
 */
void machine_add_count(struct machine *machine, const struct perf_record *record, enum count_kind kind,
		       const struct count *count);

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
