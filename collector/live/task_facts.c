#include "collector/live/task_facts.h"

void task_facts_read(struct task *task, struct inspector *inspector)
{
	CLEANUP(process_unrefp) struct process *earlier = task->inspected;

	task->inspected = process_ref(task->process);
	task->checked_samples = task->samples;
	if (task->process->pid > 0)
		inspector_add_process(inspector, task->process, earlier);
}

void task_facts_check(struct task *task, struct inspector *inspector)
{
	if (!task->exited && task->samples >= task->checked_samples + FACTS_BUSY_SAMPLES)
		task_facts_read(task, inspector);
}

void task_facts_renew(struct task *task, struct inspector *inspector, uint64_t window_serial)
{
	task_continue(task, false);
	task->facts_serial = window_serial;
	task_facts_read(task, inspector);
}
