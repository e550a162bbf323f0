/*
 * The pipeline behind every source: records in time order go in, and counts by image and file offset come out.
 * One thread only.
 */
#pragma once

#include "collector/task_table.h"
#include "collector/window.h"

struct machine {
	struct task_table tasks;
	struct window *window; /* the open one; the source owns it and swaps it */
	struct image *kernel, *unmapped;
	uint64_t kernel_slide; /* taken off kernel addresses */
	bool kernel_hidden;    /* the slide is unknown, so kernel samples keep no address */
	uint64_t samples;

	/* May be NULL. Called with the task hooks' context. */
	void (*series_began)(void *context, struct task *task, const struct series *series);
};

void machine_init(struct machine *machine, const struct task_hooks *hooks);
void machine_clear(struct machine *machine);
void machine_apply(struct machine *machine, const struct record *record);
