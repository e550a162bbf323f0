/* Reads the sampler's events: how long they ran, and whether their period still suits them. */
#include "collector/live/sampler/sampler.h"

#include "collector/live/sampler/cpu_events.h"

#define FIT_INTERVAL_NS (NS_PER_SECOND / 2)
/* So many samples are looked into at once, since they may be a flood. */
#define FIT_SAMPLES 256
#define FIT_MIN_RUNNING_NS NS_PER_MS

void sampler_read_totals(const struct sampler *sampler, struct event_totals *samples, struct event_totals *branches)
{
	uint64_t longest_samples_ns = 0, longest_branches_ns = 0;

	*samples = *branches = (struct event_totals){ 0 };
	vec_each(cpu, &sampler->cpus) {
		const struct event_totals its_samples = sampler_cpu_totals(cpu);
		struct event_totals its_branches = cpu->closed_branches;

		event_totals_read(&cpu->events[BRANCHES], &its_branches);
		event_totals_add(samples, &its_samples);
		event_totals_add(branches, &its_branches);
		longest_samples_ns = MAX(longest_samples_ns, its_samples.enabled_ns);
		longest_branches_ns = MAX(longest_branches_ns, its_branches.enabled_ns);
	}
	/*
	 * A thread has an event for each CPU. All are enabled whenever it runs, but only one can be running. Of a child
	 * that has ended, each knows only the time up to its own last run, so the longest is closest to the truth.
	 */
	if (sampler->target.pids.count) {
		samples->enabled_ns = longest_samples_ns;
		branches->enabled_ns = longest_branches_ns;
	}
}

/* False if nothing ran. The busiest CPU counts, because the host's events also run while their CPU is idle. */
static bool read_event_rate(struct sampler *sampler, uint64_t *events_per_second)
{
	double most = -1;

	vec_each(cpu, &sampler->cpus) {
		const struct event_totals now = sampler_cpu_totals(cpu), before = cpu->at_last_fit;

		if (now.running_ns < before.running_ns + FIT_MIN_RUNNING_NS || now.count < before.count)
			continue;
		most = MAX(most, (double)(now.count - before.count) / (double)(now.running_ns - before.running_ns));
		cpu->at_last_fit = now;
	}
	*events_per_second = (uint64_t)(MAX(most, 0) * NS_PER_SECOND);
	return most >= 0;
}

bool sampler_needs_new_period(struct sampler *sampler, int64_t now_ns)
{
	const int64_t elapsed_ns = now_ns - sampler->fitted_ns;
	uint64_t seen;

	if (sampler->plan.rate_is_guessed &&
	    (elapsed_ns >= FIT_INTERVAL_NS || sampler->taken_since_fit >= FIT_SAMPLES)) {
		sampler->fitted_ns = now_ns;
		sampler->taken_since_fit = 0;
		if (read_event_rate(sampler, &seen))
			sampler->fit = period_fit_step(sampler->fit, seen, elapsed_ns);
	}
	return sampler->fit.events_per_second != sampler->plan.events_per_second;
}

uint64_t sampler_period(const struct sampler *sampler)
{
	return sampler->plan.events_per_second ? sampler->cpus.items->periods[sampler_usual_kind(sampler)] : 0;
}
