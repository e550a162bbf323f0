#include <signal.h>

#include "collector/live/loop/state.h"
#include "collector/live/task_facts.h"
#include "collector/live/task_scan.h"

/* A little under the longest sleep. */
#define TIDY_INTERVAL_NS (900 * NS_PER_MS)
#define SWEEP_INTERVAL_NS (60 * NS_PER_SECOND)

static struct image *image_for(void *context, const struct perf_record *record, bool main_program)
{
	const struct collector *collector = context;
	struct image *image = image_new(IMAGE_FILE, record->mmap.path);

	image->executable = main_program;
	image->file = record->mmap.file;
	image->mapped_ns = (int64_t)record->time_ns + collector->wall_offset_ns;
	return image;
}

static bool has_file(const struct image *image)
{
	return image->kind == IMAGE_FILE || image->kind == IMAGE_COPY;
}

static void inspect_mapping(void *context, struct task *task, int32_t tid, const struct mapping *mapping)
{
	const struct collector *collector = context;
	struct place place = { task->process->pid, tid, task->parent_pid, mapping->start, mapping->end };

	if (has_file(mapping->image))
		inspector_add_image(collector->inspector, mapping->image, &place, mapping->file_offset);
	if (jit_dump_pid(mapping->image->path, &(int32_t){ 0 }))
		inspector_add_jit(collector->inspector, task->process, &place, mapping->image);
	else if (mapping->image->may_be_jit && !task->has_jit)
		inspector_add_jit(collector->inspector, task->process, &place, NULL);
	task->has_jit |= mapping->image->may_be_jit;
}

static void inspect_process(void *context, struct task *task)
{
	const struct collector *collector = context;

	task_facts_read(task, collector->inspector);
}

static void on_series_began(void *context, struct task *task, const struct series *series)
{
	struct collector *collector = context;
	const struct mapping *mapping = addr_space_find(&task->space, series->place.address);

	if (mapping && has_file(series->image))
		inspector_add_image(collector->inspector, series->image, &series->place, mapping->file_offset);
	if (series->image->may_be_jit)
		inspector_add_jit(collector->inspector, task->process, &series->place, NULL);
}

static struct task *scan(void *context, struct task *task)
{
	struct collector *collector = context;

	task = task_scan(&collector->machine.tasks, task);
	/* It may be gone by the time its first samples are read. */
	inspect_process(collector, task);
	addr_space_each(mapping, &task->space)
		if (!(mapping->image->state & IMAGE_LOCATED))
			inspect_mapping(collector, task, task->process->pid, mapping);
	return task;
}

static const struct unwind_table *table_for(void *context, struct image *image)
{
	return stack_queue_table(&((struct collector *)context)->stacks, image);
}

void collector_init_machine(struct collector *collector)
{
	struct machine *machine = &collector->machine;

	machine_init(machine, &(struct task_hooks){ image_for, inspect_mapping, inspect_process, scan, collector });
	machine->series_began = on_series_began;
	machine->table_for = table_for;
}

/* When an exec changes the user, the kernel ends the events that follow the process, before it maps the program. */
void collector_note_detachment(struct collector *collector, const struct perf_record *exit)
{
	const struct task *task = task_table_find(&collector->machine.tasks, exit->pid);

	if (task && !task->process->executable && exit->pid == exit->tid && collector->sampler->target.pids.count)
		vec_push(&collector->detached, exit->pid);
}

/* Children that we know of were born before the exec, and have kept their events. */
static void adopt(struct collector *collector, int32_t pid)
{
	struct task_table *tasks = &collector->machine.tasks;
	struct task *task = task_table_find(tasks, pid);
	CLEANUP(id_list_clear) struct id_list family = { 0 };
	struct procfs_stat stat;
	struct error err;

	if (!task || !procfs_read_stat(pid, &stat) || stat.state == 'Z' ||
	    !process_started_at(task->process, stat.start_ticks))
		return;
	vec_push(&family, pid);
	for (size_t i = 0; i < family.count; i++) {
		CLEANUP(id_list_clear) struct id_list children = { 0 };

		procfs_list_children(family.items[i], &children);
		vec_each(child, &children)
			if (!task_table_find(tasks, *child))
				vec_push(&family, *child);
	}
	if (sampler_adopt(collector->sampler, &family, &err) < 0) {
		if (!collector->told_of_detached)
			log_line("warning: process %d runs a setuid program and is not sampled: %s", pid, err.message);
		collector->told_of_detached = true;
		return;
	}
	task->stale = true;
	vec_each(member, &family)
		task_table_get(tasks, *member);
}

void collector_adopt_detached(struct collector *collector)
{
	vec_each(pid, &collector->detached)
		adopt(collector, *pid);
	collector->detached.count = 0;
}

void collector_list_running(const void *context, struct id_list *running)
{
	const struct collector *collector = context;

	map_each(slot, &collector->machine.tasks.tasks) {
		const struct task *task = slot->value;

		if (!task->exited && task->process->pid > 0)
			vec_push(running, task->process->pid);
	}
}

/* Makes up for what the kernel does not report. */
void collector_tidy_tasks(struct collector *collector, int64_t now_ns)
{
	struct task_table *tasks = &collector->machine.tasks;
	const bool sweep = now_ns >= collector->sweep_due_ns;

	task_table_reap(tasks, (uint64_t)now_ns);
	if (now_ns < collector->tidy_due_ns)
		return;
	collector->tidy_due_ns = now_ns + TIDY_INTERVAL_NS;
	if (sweep)
		collector->sweep_due_ns = now_ns + SWEEP_INTERVAL_NS;
	map_each(slot, &tasks->tasks) {
		struct task *task = slot->value;

		if (task->exited || task->process->pid <= 0)
			continue;
		/* The record of its exit was lost, or it had left our cgroup. */
		if (sweep && kill(task->process->pid, 0) < 0 && errno == ESRCH)
			task_table_mark_exited(tasks, task);
		task_facts_check(task, collector->inspector);
		task_prune(task, sweep);
	}
}
