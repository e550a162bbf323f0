#include "collector/live/rate.h"

#include <time.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "collector/lock.h"

#define PATIENCE_SECONDS 30
/* Round figures for the interrupt and the record, which no clock of ours sees. */
#define KERNEL_SAMPLE_NS 3000
#define GUEST_TIMER_SAMPLE_NS 20000
/* Only for the forecast at the start: later, our own part is measured. */
#define OWN_SAMPLE_NS 1000
#define CALL_STACK_NS 7000 /* the kernel's part and ours */

static double online_cpus(void)
{
	return (double)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

/* There, both setting a timer and taking its interrupt go through the hypervisor. */
static bool is_x86_guest(void)
{
#ifdef __x86_64__
	unsigned unused, features;

	return __get_cpuid(1, &unused, &unused, &features, &unused) && features >> 31;
#else
	return false;
#endif
}

void rate_init(struct rate *rate, uint64_t opened_hz, double stacks_per_sample, bool by_timer)
{
	const int64_t kernel_ns = by_timer && is_x86_guest() ? GUEST_TIMER_SAMPLE_NS : KERNEL_SAMPLE_NS;

	*rate = (struct rate){
		.opened_hz = opened_hz,
		.kernel_ns = kernel_ns,
		.sample_ns = (double)kernel_ns + OWN_SAMPLE_NS + stacks_per_sample * CALL_STACK_NS,
		.governor.configured_hz = opened_hz,
		.current_hz = opened_hz,
		.use = -1,
		.cpus = online_cpus(),
		.period_start_ns = clock_monotonic_ns(),
	};
	pthread_mutex_init(&rate->lock, NULL);
	pthread_cond_init(&rate->settled, NULL);
}

void rate_configure(struct rate *rate, uint64_t configured_hz, uint64_t budget_ppm)
{
	double budget = (double)budget_ppm / 1e6;
	double forecast = (double)configured_hz * rate->sample_ns / NS_PER_SECOND;

	pthread_mutex_lock(&rate->lock);

	bool changed = configured_hz != rate->governor.configured_hz || budget != rate->governor.budget;
	if (changed)
		rate->governor = (struct governor){ .budget = budget, .configured_hz = configured_hz };
	rate->refused_hz = 0;
	pthread_mutex_unlock(&rate->lock);
	if (changed && budget_ppm && forecast > budget)
		log_line("with every CPU busy, %d Hz would take about %.2g%% of them and the rate would be lowered; "
			 "to keep it, raise cpu_budget from %g%% or set it to off",
			 (int)configured_hz, 100 * forecast, 100 * budget);
}

static uint64_t wanted_at(const struct rate *rate, int64_t now_ns)
{
	uint64_t allowed_hz = governor_hz(&rate->governor);

	if (now_ns < rate->boost_end_ns)
		return rate->boost_hz;
	return allowed_hz == rate->refused_hz ? rate->opened_hz : allowed_hz;
}

int rate_boost(struct rate *rate, uint64_t frequency_hz, int64_t duration_ns, struct error *err)
{
	LOCK_SCOPE(&rate->lock);

	if (duration_ns && frequency_hz <= governor_hz(&rate->governor))
		return error_set(err, -EUSAGE, "a boost must be above the %s %d Hz",
				 rate->governor.limit_hz ? "CPU budget's" : "configured",
				 (int)governor_hz(&rate->governor));
	rate->boost_hz = frequency_hz;
	rate->boost_end_ns = duration_ns ? clock_monotonic_ns() + duration_ns : 0;
	rate->failure = (struct error){ 0 };
	return 0;
}

int rate_wait(struct rate *rate, struct error *err)
{
	struct timespec deadline;
	int r = 0;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	LOCK_SCOPE(&rate->lock);
	while (r == 0 && rate->current_hz != wanted_at(rate, clock_monotonic_ns()))
		r = -pthread_cond_clockwait(&rate->settled, &rate->lock, CLOCK_MONOTONIC, &deadline);
	if (rate->failure.code)
		return (*err = rate->failure).code;
	if (rate->current_hz != wanted_at(rate, clock_monotonic_ns()))
		return error_set(err, -ETIMEDOUT,
				 "the rate will change once the daemon has stored the samples it holds");
	return 0;
}

struct rate_report rate_report(struct rate *rate)
{
	LOCK_SCOPE(&rate->lock);

	const int64_t left_ns = rate->boost_end_ns - clock_monotonic_ns();
	return (struct rate_report){
		.current_hz = rate->current_hz,
		.configured_hz = rate->governor.configured_hz,
		.steps_down = rate->steps_down,
		.limit_hz = rate->governor.limit_hz,
		.boost_until_ns = left_ns > 0 ? clock_wall_ns() + left_ns : 0,
		.use = rate->use,
		.budget = rate->governor.budget,
	};
}

uint64_t rate_wanted(struct rate *rate, int64_t now_ns)
{
	LOCK_SCOPE(&rate->lock);

	return wanted_at(rate, now_ns);
}

bool rate_is_boosted(struct rate *rate, int64_t now_ns)
{
	LOCK_SCOPE(&rate->lock);

	return now_ns < rate->boost_end_ns && rate->current_hz == rate->boost_hz;
}

double rate_budget_cpus(struct rate *rate)
{
	LOCK_SCOPE(&rate->lock);

	return rate->governor.budget * rate->cpus;
}

uint64_t rate_settle(struct rate *rate, uint64_t wanted_hz, const struct error *failure)
{
	uint64_t current_hz = failure ? rate->opened_hz : wanted_hz;

	pthread_mutex_lock(&rate->lock);

	bool boost = rate->boost_end_ns && wanted_hz == rate->boost_hz;
	rate->current_hz = current_hz;
	if (failure && boost) {
		rate->failure = *failure;
		rate->boost_end_ns = 0;
	} else if (failure) {
		rate->refused_hz = wanted_hz;
	}
	/* A period that holds part of a boost says nothing about the rate after it. */
	rate->governor.over = rate->governor.under = 0;
	pthread_cond_broadcast(&rate->settled);
	pthread_mutex_unlock(&rate->lock);
	if (failure && !boost)
		log_line("sampling at %d Hz, not %d: %s", (int)current_hz, (int)wanted_hz, failure->message);
	return current_hz;
}

static void log_step(const struct governor *before, const struct governor *after, double use)
{
	int from = (int)governor_hz(before), to = (int)governor_hz(after);

	if (to < from)
		log_line("lowering the rate from %d to %d Hz%s: sampling takes %.2g%% of the CPUs, and cpu_budget is "
			 "%g%%",
			 from, to, to == GOVERNOR_FLOOR_HZ ? ", the lowest" : "", 100 * use, 100 * after->budget);
	else if (to > from)
		log_line("raising the rate from %d to %d Hz%s: cpu_budget has room again", from, to,
			 after->limit_hz ? "" : ", as configured");
}

void rate_account(struct rate *rate, int64_t now_ns, int64_t cpu_ns, uint64_t samples)
{
	int64_t cost_ns = cpu_ns + (int64_t)samples * rate->kernel_ns;
	double cpus = online_cpus(), capacity_ns = (double)(now_ns - rate->period_start_ns) * cpus;
	double use = (double)MAX(cost_ns - rate->period_cost_ns, 0) / capacity_ns;

	rate->cpus = cpus;
	rate->period_start_ns = now_ns;
	rate->period_cost_ns = cost_ns;
	pthread_mutex_lock(&rate->lock);

	struct governor before = rate->governor;
	struct governor after = now_ns < rate->boost_end_ns ? before : governor_step(before, use);
	rate->governor = after;
	rate->use = use;
	rate->steps_down += governor_hz(&after) < governor_hz(&before);
	pthread_mutex_unlock(&rate->lock);
	log_step(&before, &after, use);
}
