/*
 * The counts of one stretch of time at one sampling rate. The collector thread fills a window, closes it and hands it
 * to the writer whole. Counting is O(1) on average, and allocates only for a batch of samples or a new series.
 */
#pragma once

#include "common/model/tally.h"
#include "common/model/window/window_stacks.h"

struct window_event {
	char *name;
	uint64_t tallies[TALLIES];
};

struct window {
	uint64_t serial;	  /* never 0, and never the same for two windows */
	int64_t start_ns, end_ns; /* wall time */
	uint64_t frequency_hz;	  /* 0 if unknown */
	VEC(struct window_event) events;
	VEC(struct series *) series;
	struct window_stacks stacks;
	size_t bytes, max_bytes; /* an estimate of its memory; beyond the limit, new addresses are dropped */
	struct map index;
};

/*
 * The limit for live collection. A window closes early at half of it, so that it is full only when the writer has
 * fallen behind. With branch stacks the other half holds a second of 99 Hz in which no address comes twice, up to
 * 170 CPUs.
 */
static inline size_t window_live_bytes(bool branches, size_t cpus)
{
	return branches ? MIN(MAX(cpus * 768 * KIB, 32 * MIB), 128 * MIB) : 8 * MIB;
}

struct window *window_new(size_t max_bytes);
void window_free(struct window *window);
DEFINE_CLEANUP(struct window *, window_free)

/* Returns the event's index. */
unsigned window_add_event(struct window *window, const char *name);

static inline void window_tally(struct window *window, unsigned event, enum tally tally, uint64_t count)
{
	uint64_t *sum = &window->events.items[event].tallies[tally];

	*sum = count_add(*sum, count);
}

/* NULL if the series has not begun. */
struct series *window_find_series(const struct window *window, const struct process *process, const struct image *image,
				  unsigned event);
/* NULL if the window is full. */
struct series *window_add_series(struct window *window, struct process *process, struct image *image, unsigned event);

/* Adds `count`, and `period` for all of it. False if that needs room and the window is full. */
bool window_add(struct window *window, struct series *series, enum count_kind kind, const struct count *count,
		uint64_t period);

/* The same without mispredictions, and inline for a single sample. */
static inline bool window_count(struct window *window, struct series *series, enum count_kind kind, uint64_t from,
				uint64_t to, uint64_t count, uint64_t period)
{
	if (count != 1 || period != series->period || !series_logs(kind) ||
	    !offset_log_add(series_log(series, kind), from))
		return window_add(window, series, kind, &(struct count){ from, to, count }, period);
	series_add_totals(series, kind, 1, period);
	return true;
}

/*
 * Counts one stack, whose frames are given innermost first; there is at least one. A series that an image lacks is
 * added, but has no place, so add those of files first. False if the window is full. O(depth) on average.
 */
bool window_add_stack(struct window *window, struct process *process, unsigned event, const char *thread,
		      const struct stack_frame *frames, size_t depth, enum stack_end end, uint64_t period);

/* Lets a frame in JIT code be named with the series' samples. Its address is `offset` + `base`. */
void window_note_jit_frame(struct window *window, struct series *series, uint64_t offset, uint64_t base,
			   uint64_t time_ns);

/* Makes room for so many new hops, unless the window is full. */
void window_reserve_hops(struct window *window, struct series *series, size_t count);

/* Call it on the thread that filled the window, before another reads it. */
void window_close(struct window *window);
/* Frees the series of a closed window that are not kept, and tallies their samples as filtered. Returns that number. */
uint64_t window_filter(struct window *window, bool (*keeps)(const void *context, const struct series *series),
		       const void *context);
bool window_is_empty(const struct window *window);
