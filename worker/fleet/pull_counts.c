#include <math.h>

#include "store/catalog.h"
#include "store/fleet/summed.h"
#include "worker/fleet/pull.h"

#define MAX_EVENTS 4096

void pull_read_count(struct pull *pull, struct cursor *row)
{
	struct pulled_series key = { .binary_id = pull_take_binary(pull, row) };
	const struct pulled_series *last = pull->series.count ? vec_last(&pull->series) : NULL;
	struct count entry;

	key.event_key = cursor_u64(row);
	key.frequency_hz = cursor_u32(row);
	key.kind = cursor_u8(row);
	entry.from = cursor_u64(row);
	entry.to = cursor_u64(row);
	entry.count = pull_take_count(row);
	entry.mispredicts = pull_take_count(row);
	memcpy(&entry.weight, &(uint64_t){ cursor_u64(row) }, sizeof(entry.weight));
	row->bad |= key.kind >= COUNT_KINDS || !isfinite(entry.weight) || entry.weight < 0 ||
		    (entry.to && key.kind != COUNT_RANGE && key.kind != COUNT_BRANCH);
	if (row->bad || !entry.count)
		return;
	if (!last || last->binary_id != key.binary_id || last->event_key != key.event_key ||
	    last->frequency_hz != key.frequency_hz || last->kind != key.kind)
		vec_push(&pull->series, key);
	vec_push(&vec_last(&pull->series)->counts, entry);
}

static struct pulled_event *find_event(const struct pull *pull, uint64_t key)
{
	vec_each(event, &pull->events)
		if (event->key == key)
			return event;
	return NULL;
}

void pull_read_span(struct pull *pull, struct cursor *row)
{
	int64_t binary_id = pull_take_binary(pull, row);
	uint64_t key = cursor_u64(row);
	CLEANUP(freep) char *name = pull_take_text(row);
	int64_t start_ns = pull_take_time(row), end_ns = pull_take_time(row);
	uint64_t sampled_ms = pull_take_count(row);

	row->bad |= pull->events.count >= MAX_EVENTS;
	if (row->bad)
		return;
	if (!find_event(pull, key))
		vec_push(&pull->events, { key, store_event(pull->store, name), start_ns, .tallies = json_object() });

	struct pulled_event *event = find_event(pull, key);
	event->start_ns = MIN(event->start_ns, start_ns);
	event->end_ns = MAX(event->end_ns, MAX(start_ns, end_ns));
	event->sampled_ms = MAX(event->sampled_ms, sampled_ms);
	vec_push(&pull->spans, { binary_id, key, sampled_ms });
}

void pull_read_time(struct pull *pull, struct cursor *row)
{
	struct pulled_event *event = find_event(pull, cursor_u64(row));
	uint64_t sampled_ms = pull_take_count(row);

	if (event)
		event->sampled_ms = MAX(event->sampled_ms, sampled_ms);
}

void pull_read_tally(struct pull *pull, struct cursor *row)
{
	struct pulled_event *event = find_event(pull, cursor_u64(row));
	CLEANUP(freep) char *name = pull_take_text(row);
	uint64_t count = pull_take_count(row);

	if (event)
		json_put(event->tallies, name, json_count(count));
}

/*
 * The binaries' times are laid end to end around the time of all of them. A report on one binary then rests on its own
 * seconds, and a report on all of them on seconds that are counted once.
 */
static struct spans place_time(struct pulled_event *event, uint64_t sampled_ms)
{
	uint64_t start_ms = event->placed_ms, end_ms = start_ms + sampled_ms;
	struct spans spans = { 0 };

	vec_push(&spans, { start_ms, MIN(end_ms, event->sampled_ms) });
	event->placed_ms = end_ms > event->sampled_ms ? end_ms - event->sampled_ms : end_ms;
	if (end_ms > event->sampled_ms)
		vec_push(&spans, { 0, event->placed_ms });
	spans_unite(&spans);
	return spans;
}

static int compare_spans(const void *left, const void *right)
{
	const struct pulled_span *a = left, *b = right;

	return COMPARE(a->binary_id, b->binary_id) ?: COMPARE(a->event_key, b->event_key);
}

/* A binary's time goes with its first series, and an event's losses with the first of all. */
static void write_series(struct pull *pull, struct pulled_series *series)
{
	struct pulled_event *event = find_event(pull, series->event_key);
	struct pulled_span *span = !event ? NULL
					  : bsearch(&(struct pulled_span){ series->binary_id, series->event_key },
						    pull->spans.items, pull->spans.count, sizeof(*span), compare_spans);
	const char *name;
	json_t *count;

	/* The days were dropped on the server in the meantime. */
	if (!span)
		return;

	struct summed_window window = { pull->origin_id, event->id, event->start_ns, event->end_ns,
					series->frequency_hz };
	CLEANUP(spans_clear) struct spans spans = place_time(event, span->sampled_ms);
	span->sampled_ms = 0;
	store_add_summed_counts(pull->store, &window, series->binary_id, series->kind, &series->counts, &spans);
	json_object_foreach(event->tallies, name, count)
		store_add_summed_tally(pull->store, &window, name, (uint64_t)json_integer_value(count));
	json_object_clear(event->tallies);
}

void pull_write_counts(struct pull *pull)
{
	vec_sort(&pull->spans, compare_spans);
	vec_each(series, &pull->series) {
		write_series(pull, series);
		counts_clear(&series->counts);
	}
	vec_each(event, &pull->events)
		json_decref(event->tallies);
	vec_clear(&pull->series);
	vec_clear(&pull->spans);
	vec_clear(&pull->events);
}
