#include "collector/window.h"

struct window *window_new(size_t max_bytes)
{
	static _Atomic uint64_t last_serial;
	struct window *window = xcalloc(1, sizeof(*window));

	window->serial = ++last_serial;
	window->max_bytes = max_bytes;
	return window;
}

static void series_free(struct series *series)
{
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		count_table_clear(&series->tables[kind]);
	process_unref(series->process);
	image_unref(series->image);
	image_unref(series->executable);
	free(series);
}

void window_free(struct window *window)
{
	if (!window)
		return;
	vec_each(series, &window->series)
		series_free(*series);
	vec_each(event, &window->events)
		free(event->name);
	vec_clear(&window->series);
	vec_clear(&window->events);
	map_clear(&window->index);
	free(window);
}

unsigned window_add_event(struct window *window, const char *name)
{
	vec_push(&window->events, { .name = xstrdup(name) });
	return (unsigned)window->events.count - 1;
}

static uint64_t series_hash(const struct process *process, const struct image *image, unsigned event)
{
	return hash_word((uintptr_t)process + event) ^ (uintptr_t)image;
}

struct series *window_find_series(const struct window *window, const struct process *process, const struct image *image,
				  unsigned event)
{
	struct series *series = map_get(&window->index, series_hash(process, image, event));

	while (series && (series->process != process || series->image != image || series->event != event))
		series = series->same_hash;
	return series;
}

struct series *window_add_series(struct window *window, struct process *process, struct image *image, unsigned event)
{
	if (window->bytes >= window->max_bytes)
		return NULL;

	struct series *series = xcalloc(1, sizeof(*series));
	series->process = process_ref(process);
	series->image = image_ref(image);
	series->event = event;
	series->same_hash = map_put(&window->index, series_hash(process, image, event), series);
	vec_push(&window->series, series);
	/* It may come to hold the last references to its process and image, and its first table has room to spare. */
	window->bytes += 2 * sizeof(*series) + sizeof(*process) + sizeof(*image);
	return series;
}

void window_close(struct window *window)
{
	vec_each(item, &window->series) {
		struct series *series = *item;

		memcpy(series->comm, series->process->comm, COMM_SIZE);
		image_unref(series->executable);
		series->executable = series->process->executable ? image_ref(series->process->executable) : NULL;
	}
}

uint64_t window_filter(struct window *window, bool (*keeps)(const void *context, const struct series *series),
		       const void *context)
{
	uint64_t filtered = 0;
	size_t kept = 0;

	map_clear(&window->index);
	vec_each(series, &window->series) {
		if (keeps(context, *series)) {
			window->series.items[kept++] = *series;
			continue;
		}

		uint64_t samples = counts_total(&(*series)->tables[COUNT_IP].entries);
		window_tally(window, (*series)->event, TALLY_FILTERED, samples);
		filtered = count_add(filtered, samples);
		series_free(*series);
	}
	window->series.count = kept;
	return filtered;
}

bool window_is_empty(const struct window *window)
{
	vec_each(event, &window->events)
		for (int tally = 0; tally < TALLIES; tally++)
			if (event->tallies[tally])
				return false;
	return !window->series.count;
}
