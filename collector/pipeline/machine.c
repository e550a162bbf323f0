#include "collector/pipeline/machine.h"

#include "collector/pipeline/branch_stack.h"
#include "collector/pipeline/call_stack.h"

void machine_init(struct machine *machine, const struct task_hooks *hooks)
{
	*machine = (struct machine){
		.kernel = image_new(IMAGE_KERNEL, "[kernel]"),
		.unmapped = image_new(IMAGE_UNMAPPED, "[unmapped]"),
	};
	task_table_init(&machine->tasks, hooks);
}

void machine_clear(struct machine *machine)
{
	task_table_clear(&machine->tasks);
	image_unref(TAKE(machine->kernel));
	image_unref(TAKE(machine->unmapped));
}

/* The kernel does not report mremap, nor what a process did outside our cgroup: look again, but not often. */
static struct task *rescan(struct machine *machine, struct task *task, const struct perf_record *record)
{
	if (!machine->tasks.hooks.scan || task->exited || record->time_ns < task->next_scan_ns)
		return task;
	task->next_scan_ns = record->time_ns + NS_PER_SECOND;
	task->stale = true;
	return task_table_get(&machine->tasks, record->pid);
}

/* JIT code comes and goes, so only the address and the time together tell its name. */
static void note_jit_sample(struct window *window, struct series *series, const struct jit_sample *sample)
{
	const struct image *image = series->image;

	if (window->bytes >= window->max_bytes || (image->kind == IMAGE_COPY && image->state & IMAGE_LOCATED))
		return;
	window->bytes -= series->jit.capacity * sizeof(*sample);
	vec_push(&series->jit, *sample);
	window->bytes += series->jit.capacity * sizeof(*sample);
}

static void count_ip(struct machine *machine, const struct perf_record *record, uint64_t ip, uint64_t count,
		     uint64_t period)
{
	struct task *task = task_table_get(&machine->tasks, record->pid);
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct mapping *mapping = NULL;
	struct series *series;
	uint64_t offset = 0;

	if (mode == PERF_RECORD_MISC_USER) {
		mapping = addr_space_find(&task->space, ip);
		if (!mapping) {
			task = rescan(machine, task, record);
			mapping = addr_space_find(&task->space, ip);
		}
	}
	if (mapping) {
		series = mapping_series(machine, task, record, mapping, ip);
		if (mapping->image->kind != IMAGE_ANONYMOUS)
			offset = ip - mapping->start + mapping->file_offset;
	} else if (mode == PERF_RECORD_MISC_KERNEL) {
		series = task_series(machine, task, record, machine->kernel);
		if (!machine->kernel_hidden)
			offset = ip - machine->kernel_slide;
	} else {
		series = task_series(machine, task, record, machine->unmapped);
	}

	machine->samples = count_add(machine->samples, count);
	if (!series || !window_count(machine->window, series, COUNT_IP, offset, 0, count, period))
		window_tally(machine->window, record->event, TALLY_DROPPED, count);
	else if (series->image->may_be_jit && count == 1)
		note_jit_sample(machine->window, series, &(struct jit_sample){ ip, record->time_ns, period });
}

void machine_add_count(struct machine *machine, const struct perf_record *record, enum count_kind kind,
		       const struct count *count)
{
	if (!count->count)
		return;
	if (kind == COUNT_IP)
		count_ip(machine, record, count->from, count->count, count->count);
	else
		branch_stack_add_count(machine, record, kind, count);
}

/* Nearly every sample is of the process before, in a mapping that has its series. This does those without a call. */
static inline bool count_usual_ip(struct machine *machine, const struct perf_record *record)
{
	struct task *task = machine->tasks.last_found;

	if (!task || task->process->pid != record->pid || task->stale ||
	    (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
		return false;

	const struct mapping *mapping = addr_space_find(&task->space, record->sample.ip);
	if (!mapping || !has_series(machine, task, mapping, record) || mapping->image->may_be_jit ||
	    mapping->series->period != MAX(record->sample.period, 1) ||
	    !offset_log_add(&mapping->series->ips, record->sample.ip - mapping->start + mapping->file_offset))
		return false;
	series_add_totals(mapping->series, COUNT_IP, 1, mapping->series->period);
	machine->samples = count_add(machine->samples, 1);
	return true;
}

/* x86 counters accept exclude_idle and ignore it, and Arm's refuse it. */
static inline bool is_idle(const struct perf_record *record)
{
	return !record->tid && (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

void machine_apply_stack(struct machine *machine, const struct perf_record *record)
{
	if (!is_idle(record))
		branch_stack_count(machine, record);
}

void machine_apply(struct machine *machine, const struct perf_record *record)
{
	switch (record->type) {
	case RECORD_SAMPLE:
		if (is_idle(record)) {
			machine->samples = count_add(machine->samples, 1);
			machine->branch_entries += branch_stack_entries(&record->sample);
			window_tally(machine->window, record->event, TALLY_IDLE, 1);
			break;
		}
		if (!count_usual_ip(machine, record))
			count_ip(machine, record, record->sample.ip, 1, MAX(record->sample.period, 1));
		if (record->sample.branch_count)
			branch_stack_count(machine, record);
		if (sample_has_stack(&record->sample))
			call_stack_count(machine, record);
		break;
	case RECORD_LOST:
		window_tally(machine->window, record->event, TALLY_LOST, record->lost);
		break;
	case RECORD_THROTTLE:
		window_tally(machine->window, record->event, TALLY_THROTTLED, 1);
		break;
	case RECORD_IGNORED:
		break;
	default:
		task_table_apply(&machine->tasks, record);
		break;
	}
}
