/* A machine whose processes and mappings are made up, for feeding samples to. */
#pragma once

#include "collector/pipeline/machine.h"

static inline struct image *fake_image_for(void *context, const struct perf_record *record, bool main_program)
{
	struct image *image = image_new(IMAGE_FILE, record->mmap.path);

	image->file = record->mmap.file;
	return image;
}

/* Replaces the open window. */
static inline void fake_machine_open_window(struct machine *machine, size_t max_bytes)
{
	window_free(machine->window);
	machine->window = window_new(max_bytes);
	window_add_event(machine->window, "cycles");
}

static inline void fake_machine_init(struct machine *machine, size_t window_bytes)
{
	machine_init(machine, &(struct task_hooks){ .image_for = fake_image_for });
	fake_machine_open_window(machine, window_bytes);
}

static inline void fake_machine_map(struct machine *machine, int32_t pid, const char *path, uint64_t start,
				    uint64_t size, uint64_t file_offset)
{
	machine_apply(machine, &(struct perf_record){ .type = RECORD_MMAP,
						      .pid = pid,
						      .tid = pid,
						      .mmap = { .start = start,
								.size = size,
								.file_offset = file_offset,
								.file.inode = path[1] != '/',
								.path = path } });
}

static inline void fake_machine_clear(struct machine *machine)
{
	window_free(machine->window);
	machine_clear(machine);
}
