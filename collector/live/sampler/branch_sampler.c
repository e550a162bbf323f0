#include "collector/live/sampler/branch_sampler.h"

#include "collector/live/pmu/perf_access.h"
#include "collector/live/sampler/cpu_events.h"
#include "collector/lock.h"
#include "collector/pipeline/branch_stack.h"
#include "collector/pipeline/machine.h"

/* Round figures for the interrupt that reads a stack out of its registers, and for wiping one entry. */
#define KERNEL_STACK_NS 8000
#define KERNEL_WIPE_NS 250

void branch_sampler_init(struct branch_sampler *branches, struct sampler *sampler)
{
	*branches = (struct branch_sampler){ .sampler = sampler, .bursts.seed = (uint64_t)clock_wall_ns() };
	pthread_mutex_init(&branches->lock, NULL);
}

/* The kernel has no cheaper count for a part of the host, so a cgroup or a process is charged too much. */
static uint64_t host_switches(void)
{
	CLEANUP(fclosep) FILE *file = fopen("/proc/stat", "re");
	CLEANUP(freep) char *line = NULL;

	for (size_t size = 0; file && getline(&line, &size, file) > 0;)
		if (starts_with(line, "ctxt "))
			return strtoull(line + strlen("ctxt "), NULL, 10);
	return 0;
}

static void charge(struct branch_sampler *branches, int64_t kernel_ns)
{
	branches->kernel_ns += kernel_ns;
	branches->burst_cost_ns += kernel_ns;
}

static void charge_switches(struct branch_sampler *branches)
{
	const uint64_t now = host_switches(), before = branches->switches_seen;
	const uint64_t switches = before && now > before ? now - before : 0;

	branches->switches_seen = now;
	branches->report.switches += switches;
	charge(branches, (int64_t)(switches * pmu_plan_branch_depth(&branches->sampler->plan) * KERNEL_WIPE_NS));
}

static uint64_t stack_frequency(const struct branch_sampler *branches, const struct branch_demand *demand)
{
	if (!demand->throughout)
		return burst_frequency(demand->frequency_hz, perf_access_max_frequency(NULL));
	return throughout_frequency(demand->frequency_hz, perf_access_max_frequency(NULL),
				    branches->sampler->target.pids.count);
}

static void start(struct branch_sampler *branches, const struct branch_demand *demand,
		  const struct id_list *descendants)
{
	const uint64_t frequency_hz = stack_frequency(branches, demand);
	const uint64_t spacing = demand->throughout ? 1 : bursts_spacing(&branches->bursts);
	struct error err = { 0 };

	/* A burst stands for the pause after it too, or minutes of a boost would outweigh hours of bursts. */
	branches->weight = pmu_plan_branch_weight(&branches->sampler->plan, frequency_hz, spacing);
	branches->began = *demand;
	branches->tallied_serial = 0;
	branches->on =
		sampler_open_branches(branches->sampler, frequency_hz, !demand->throughout, descendants, &err) == 0;
	if (err.code && !branches->report.failure.code)
		log_line("no branch records are taken for now: %s", err.message);
	branches->report.failure = err;
	if (!branches->on) {
		branches->due_ns = clock_monotonic_ns() + bursts_pause_ns(&branches->bursts);
		return;
	}
	branches->switches_seen = host_switches();
	branches->due_ns = demand->throughout ? INT64_MAX : clock_monotonic_ns() + BURST_NS;
	sampler_switch_events(branches->sampler, BRANCHES, PERF_EVENT_IOC_ENABLE);
}

void branch_sampler_stop(struct branch_sampler *branches)
{
	if (!branches->on)
		return;
	sampler_close_branches(branches->sampler);
	charge_switches(branches);
	branches->on = false;
	branches->due_ns = clock_monotonic_ns();
	branches->report.bursts += !branches->began.throughout;
}

static bool suits(const struct branch_demand *began, const struct branch_demand *demand)
{
	return began->throughout == demand->throughout && began->frequency_hz == demand->frequency_hz &&
	       began->period == demand->period;
}

int64_t branch_sampler_step(struct branch_sampler *branches, const struct branch_demand *demand,
			    void (*descendants)(const void *context, struct id_list *pids), const void *context)
{
	if (!branches->sampler->plan.branches)
		return INT64_MAX;

	const int64_t cpu_before_ns = clock_thread_ns();
	const bool due = clock_monotonic_ns() >= branches->due_ns, changed = !suits(&branches->began, demand);
	const bool wanted = demand->throughout || demand->samples != branches->began.samples;

	if (branches->on && (due || changed)) {
		branch_sampler_stop(branches);
		if (!branches->began.throughout)
			bursts_fit(&branches->bursts, branches->burst_cost_ns + clock_thread_ns() - cpu_before_ns,
				   demand->budget_cpus);
		if (!demand->throughout)
			branches->due_ns += bursts_pause_ns(&branches->bursts);
	} else if (!branches->on && wanted && (due || (changed && demand->throughout))) {
		CLEANUP(id_list_clear) struct id_list pids = { 0 };

		descendants(context, &pids);
		start(branches, demand, &pids);
		branches->burst_cost_ns = clock_thread_ns() - cpu_before_ns;
	}
	branches->report.throughout = demand->throughout;
	branches->report.spacing = bursts_spacing(&branches->bursts);
	branches->report.lost_stacks = branches->sampler->lost_stacks;

	LOCK_SCOPE(&branches->lock);
	branches->published = branches->report;
	return branches->on || wanted ? branches->due_ns : INT64_MAX;
}

/* The tail of a burst may arrive in the first window of a boost, which must not pass for one of bursts. */
static void tally_burst(struct branch_sampler *branches, struct window *window, unsigned event)
{
	if (branches->began.throughout || branches->tallied_serial == window->serial ||
	    branches->began.frequency_hz != window->frequency_hz)
		return;
	branches->tallied_serial = window->serial;
	window_tally(window, event, TALLY_BURSTS, 1);
}

void branch_sampler_count(struct branch_sampler *branches, struct machine *machine, const struct perf_record *record)
{
	struct perf_record weighted = *record;

	charge(branches, KERNEL_STACK_NS);
	branches->report.stacks++;
	if (branch_stack_is_partial(&record->sample)) {
		branches->report.partial_stacks++;
		return;
	}
	weighted.sample.period = branches->weight;
	weighted.event = (unsigned)machine->window->events.count - 1;
	tally_burst(branches, machine->window, weighted.event);
	machine_apply_stack(machine, &weighted);
}

int64_t branch_sampler_kernel_ns(struct branch_sampler *branches)
{
	if (branches->on)
		charge_switches(branches);
	return branches->kernel_ns;
}

struct branch_report branch_sampler_report(struct branch_sampler *branches)
{
	pthread_mutex_lock(&branches->lock);

	struct branch_report report = branches->published;
	pthread_mutex_unlock(&branches->lock);
	report.kernel_limit_hz = perf_access_max_frequency(NULL);
	return report;
}
