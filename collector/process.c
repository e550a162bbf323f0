#include "collector/process.h"

#include <pthread.h>

/* One lock serves all: it is held for a copy, by two threads, neither of them the collector. */
static pthread_mutex_t facts_lock = PTHREAD_MUTEX_INITIALIZER;

struct process *process_new(int32_t pid, uint64_t start_ticks)
{
	struct process *process = xcalloc(1, sizeof(*process));

	process->pid = pid;
	process->start_ticks = start_ticks;
	process->references = 1;
	process->facts.uid = -1;
	return process;
}

struct process *process_ref(struct process *process)
{
	if (process)
		atomic_fetch_add_explicit(&process->references, 1, memory_order_relaxed);
	return process;
}

void process_unref(struct process *process)
{
	if (!process || atomic_fetch_sub_explicit(&process->references, 1, memory_order_acq_rel) != 1)
		return;
	image_unref(process->executable);
	process_facts_clear(&process->facts);
	free(process);
}

bool process_started_at(const struct process *process, uint64_t start_ticks)
{
	return start_ticks <= process->start_ticks + 1;
}

static struct process_facts facts_copy(const struct process_facts *facts)
{
	struct process_facts copy = *facts;

	copy.cgroup = facts->cgroup ? xstrdup(facts->cgroup) : NULL;
	return copy;
}

struct process_facts process_get_facts(struct process *process)
{
	pthread_mutex_lock(&facts_lock);
	if (!process->facts.start_ticks)
		process->facts.start_ticks = process->start_ticks;

	struct process_facts copy = facts_copy(&process->facts);
	pthread_mutex_unlock(&facts_lock);
	return copy;
}

void process_set_facts(struct process *process, const struct process_facts *facts)
{
	struct process_facts copy = facts_copy(facts);

	pthread_mutex_lock(&facts_lock);
	if (process->facts.start_ticks)
		copy.start_ticks = process->facts.start_ticks;
	process_facts_clear(&process->facts);
	process->facts = copy;
	pthread_mutex_unlock(&facts_lock);
}

bool process_has_facts(const struct process *process)
{
	pthread_mutex_lock(&facts_lock);
	bool known = process->facts.known;
	pthread_mutex_unlock(&facts_lock);
	return known;
}

void process_facts_clear(struct process_facts *facts)
{
	free(TAKE(facts->cgroup));
}
