#include "collector/live/sampler/run_time.h"

/* Many of the kernel's turns, which last a tick each. */
#define STRETCH_NS (100 * NS_PER_MS)
/* Two levels, so that a share near one of them does not fill the log. */
#define STARVED_ABOVE 0.1
#define RECOVERED_BELOW 0.02

void run_time_update(struct run_time *time, const struct event_totals *totals, const char *event)
{
	const double enabled_ns = (double)totals->enabled_ns - (double)time->stretch_start.enabled_ns;
	const double running_ns = (double)totals->running_ns - (double)time->stretch_start.running_ns;

	time->enabled_ns = MAX(totals->enabled_ns, totals->running_ns);
	time->running_ns = totals->running_ns;
	if (enabled_ns < STRETCH_NS)
		return;

	const double missed = MAX(1 - running_ns / enabled_ns, 0);
	const bool starved = missed > (time->starved ? RECOVERED_BELOW : STARVED_ABOVE);

	if (starved && !time->starved)
		log_line("warning: %s had a counter for only %.0f%% of the time, because other programs hold them; "
			 "the rest is not sampled",
			 event, 100 * (1 - missed));
	else if (time->starved && !starved)
		log_line("%s has a counter all the time again", event);
	time->starved = starved;
	time->recent_missed = missed;
	time->stretch_start = *totals;
}
