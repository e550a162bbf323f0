#include "collector/pipeline/locate.h"

struct series *machine_find_series(struct machine *machine, struct task *task, const struct perf_record *record,
				   struct image *image, const struct mapping *mapping, uint64_t address)
{
	struct series *series = window_find_series(machine->window, task->process, image, record->event);

	if (series)
		return series;
	series = window_add_series(machine->window, task->process, image, record->event);
	if (!series)
		return NULL;
	series->period = MAX(record->sample.period, 1);
	if (mapping)
		series->place = (struct place){
			record->pid, record->tid, task->parent_pid, mapping->start, mapping->end, address,
		};
	if (machine->series_began)
		machine->series_began(machine->tasks.hooks.context, task, series);
	return series;
}

struct location machine_locate(struct machine *machine, struct task *task, const struct perf_record *record,
			       uint64_t address)
{
	struct mapping *mapping = addr_space_find(&task->space, address);

	if (mapping)
		return (struct location){
			.series = mapping_series(machine, task, record, mapping, address),
			.image = mapping->image,
			.start = mapping->start,
			.size = mapping->end - mapping->start,
			.shift = mapping->file_offset - mapping->start,
		};
	if (address >= KERNEL_SPACE && !machine->kernel_hidden)
		return (struct location){ task_series(machine, task, record, machine->kernel), machine->kernel,
					  KERNEL_SPACE, -KERNEL_SPACE, -machine->kernel_slide };
	return (struct location){ .image = machine->unmapped, .start = address, .size = 1 };
}
