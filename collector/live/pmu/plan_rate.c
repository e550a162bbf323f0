#include "collector/live/pmu/plan_rate.h"

#include "collector/live/pmu/plan_branches.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"

#define USUAL_CLOCK_HZ UINT64_C(3000000000)
#define MAX_CLOCK_KHZ 20000000
/* A measured clock is rounded, so that a restart finds the same period. */
#define CLOCK_STEP_HZ 100000000
/* A first guess for all other events, between instructions and cache misses. */
#define CYCLES_PER_EVENT 30
/* A rare event may come in a rush. AMD BRS also refuses a period that its 16 branches would use up. */
#define MIN_PERIOD 101
/* An estimate for a busy core: one taken branch in eight cycles, at 3.2 GHz. */
#define TAKEN_BRANCHES_PER_SECOND 400000000

/* The highest, so that no core is sampled faster than was asked. */
static uint64_t stated_clock(const char *sysfs, const struct cpu_list *cpus)
{
	uint64_t most_khz = 0, khz;

	vec_each(cpu, cpus) {
		CLEANUP(freep)
		char *text = read_text("%s/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq", sysfs, *cpu);

		if (text && parse_number(text, 1, MAX_CLOCK_KHZ, &khz, NULL) >= 0)
			most_khz = MAX(most_khz, khz);
	}
	return most_khz * 1000;
}

/* A virtual machine has no cpufreq. */
static uint64_t measured_clock(const struct pmu_host *host)
{
	const struct perf_event_attr cycles = {
		.size = sizeof(cycles),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.exclude_guest = 1,
	};

	return (host->measure(&cycles) + CLOCK_STEP_HZ / 2) / CLOCK_STEP_HZ * CLOCK_STEP_HZ;
}

void pmu_plan_estimate_rate(struct pmu_plan *plan, const struct pmu_host *host, const struct cpu_list *online,
			    const struct event_spec *event)
{
	const uint64_t clock_hz = stated_clock(host->sysfs, online) ?: measured_clock(host) ?: USUAL_CLOCK_HZ;
	const bool generic = event->type == PERF_TYPE_HARDWARE;

	plan->rate_is_guessed = !generic || event->config != PERF_COUNT_HW_CPU_CYCLES;
	if (!plan->rate_is_guessed ||
	    (generic && (event->config == PERF_COUNT_HW_INSTRUCTIONS || event->config == PERF_COUNT_HW_REF_CPU_CYCLES)))
		plan->events_per_second = clock_hz;
	else
		plan->events_per_second = clock_hz / CYCLES_PER_EVENT;
}

static uint64_t period_for(uint64_t events_per_second, uint64_t frequency_hz)
{
	/* Odd, so that it does not keep step with loops of a round length. */
	return MAX(events_per_second / MAX(frequency_hz, 1), MIN_PERIOD) | 1;
}

uint64_t pmu_plan_period(const struct pmu_plan *plan, uint64_t frequency_hz)
{
	return period_for(plan->events_per_second, frequency_hz);
}

void pmu_plan_set_frequency(struct pmu_plan *plan, uint64_t frequency_hz)
{
	vec_each(choice, &plan->choices) {
		if (choice->attr.freq)
			choice->attr.sample_freq = frequency_hz;
		else
			choice->attr.sample_period = pmu_plan_period(plan, frequency_hz);
	}
}

static uint64_t branch_events_per_second(const struct pmu_plan *plan)
{
	return streq(plan->branch_event, BRS_EVENT_NAME) ? TAKEN_BRANCHES_PER_SECOND : plan->events_per_second;
}

void pmu_plan_set_branch_frequency(struct pmu_plan *plan, uint64_t frequency_hz)
{
	vec_each(choice, &plan->choices)
		choice->branch_attr.sample_period = period_for(branch_events_per_second(plan), frequency_hz);
}

/* It multiplies first, so that the weight equals the period of the samples where bursts make up for their pauses. */
uint64_t pmu_plan_branch_weight(const struct pmu_plan *plan, uint64_t frequency_hz, uint64_t spacing)
{
	return MAX(period_for(branch_events_per_second(plan) * spacing, frequency_hz), MIN_PERIOD * spacing);
}
