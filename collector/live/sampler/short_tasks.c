#include "collector/live/sampler/short_tasks.h"

#include "collector/live/pmu/perf_access.h"

#define FINE_HZ 4000
/*
 * Each new task pays for a quarter of a second of the target's CPU time at the fine rate. Tasks that start more
 * rarely than that can hide only a few percent of it, and a target that starts none pays nothing.
 */
#define SAMPLES_FOR_A_TASK (FINE_HZ / 4)
#define MAX_SAMPLES_FOR_A_CPU (2 * FINE_HZ)
/* Only lost EXIT records make the table grow this far. */
#define MAX_NEW_THREADS 100000
/* The table cannot hold 0, so the top bit is always set. */
#define CPU_BITS 63

uint64_t short_tasks_rate(uint64_t frequency_hz, uint64_t configured_hz)
{
	uint64_t fine_hz = FINE_HZ * MIN(frequency_hz, configured_hz) / configured_hz;
	const uint64_t limit_hz = perf_access_max_frequency(NULL);

	fine_hz = MIN(fine_hz, limit_hz ?: fine_hz);
	return fine_hz > frequency_hz ? fine_hz : 0;
}

uint64_t short_tasks_period(const struct perf_event_attr *attr)
{
	bool is_clock = attr->type == PERF_TYPE_SOFTWARE &&
			(attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);

	if (!attr->freq)
		return attr->sample_period;
	return is_clock ? NS_PER_SECOND / attr->sample_freq : 0;
}

static double random_fraction(struct short_tasks *tasks)
{
	tasks->random = tasks->random * UINT64_C(6364136223846793005) + 1;
	return (double)(tasks->random >> 11) / (double)(UINT64_C(1) << 53);
}

void short_tasks_start(struct short_tasks *tasks, uint64_t fine_hz, size_t cpus)
{
	tasks->fine_hz = fine_hz;
	/* The usual events of the tasks that exist have a whole period ahead of them too. */
	tasks->allowance = tasks->max_allowance = (int64_t)(MAX_SAMPLES_FOR_A_CPU * cpus);
	tasks->random = hash_word((uint64_t)clock_monotonic_ns());
	tasks->position = 0;
	tasks->next_pick = random_fraction(tasks);
}

void short_tasks_clear(struct short_tasks *tasks)
{
	map_clear(&tasks->new_threads);
}

static void set_unsampled_cpus(struct short_tasks *tasks, int32_t tid, uintptr_t cpus)
{
	map_put(&tasks->new_threads, (uint32_t)tid, (void *)cpus); /* NOLINT(performance-no-int-to-ptr) */
}

void short_tasks_follow(struct short_tasks *tasks, const struct perf_record *record)
{
	if (record->type == RECORD_EXIT)
		map_remove(&tasks->new_threads, (uint32_t)record->tid);
	if (record->type != RECORD_FORK || !tasks->fine_hz)
		return;
	tasks->allowance = MIN(MAX(tasks->allowance, 0) + SAMPLES_FOR_A_TASK, tasks->max_allowance);
	if (tasks->new_threads.count >= MAX_NEW_THREADS)
		map_clear(&tasks->new_threads);
	set_unsampled_cpus(tasks, record->tid, UINTPTR_MAX);
}

static bool is_first_on_cpu(struct short_tasks *tasks, int32_t tid, int cpu)
{
	uintptr_t unsampled = (uintptr_t)map_get(&tasks->new_threads, (uint32_t)tid);
	uintptr_t bit = (uintptr_t)1 << cpu % CPU_BITS;

	if (unsampled & bit)
		set_unsampled_cpus(tasks, tid, unsampled & ~bit);
	return unsampled & bit;
}

unsigned short_tasks_thin(struct short_tasks *tasks, const struct perf_record *sample, int cpu, uint64_t period)
{
	/* On each of its CPUs a task ends, on average, half a period after its last sample. */
	double periods = is_first_on_cpu(tasks, sample->tid, cpu) ? 1.5 : 1;
	unsigned picks = 0;

	tasks->allowance--;
	tasks->position += periods * (double)sample->sample.period / (double)period;
	/* One pick in each period keeps the count exact, and its random place keeps it out of step with the tasks. */
	for (; tasks->position > tasks->next_pick; picks++) {
		tasks->position -= 1;
		tasks->next_pick = random_fraction(tasks);
	}
	tasks->thinned += !picks;
	return picks;
}
