#include "daemon/ingest/idle.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
#define HOUR_NS (60 * MINUTE_NS)

void idle_time_add(struct idle_time *idle, const struct window *window)
{
	if (llabs(window->start_ns - idle->end_ns) >= NS_PER_SECOND)
		idle->start_ns = window->start_ns;
	idle->end_ns = window->end_ns;
	idle->frequency_hz = window->frequency_hz;
}

/* Each piece fills whole stretches of a roll-up or lies within one, so that none spreads samples beyond their own. */
static int64_t end_of_piece(int64_t at_ns, int64_t end_ns)
{
	static const int64_t widths[] = { NS_PER_DAY, HOUR_NS, 10 * MINUTE_NS, MINUTE_NS, 1 };
	size_t i = 1;

	while (at_ns % widths[i] || end_ns - at_ns < widths[i])
		i++;
	return MIN(end_ns - end_ns % widths[i], at_ns - at_ns % widths[i - 1] + widths[i - 1]);
}

void idle_time_store(const struct idle_time *idle, struct store *store, const struct window_source *source,
		     const char *event)
{
	for (int64_t at_ns = idle->start_ns; at_ns < idle->end_ns;) {
		CLEANUP(window_freep) struct window *window = window_new(0);

		window->start_ns = at_ns;
		window->end_ns = at_ns = end_of_piece(at_ns, idle->end_ns);
		window->frequency_hz = idle->frequency_hz;
		window_add_event(window, event);
		store_write_window(store, source, window, NULL);
	}
}
