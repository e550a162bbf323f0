#include "common/model/window/window.h"

#include "common/base/map_number.h"

struct window *window_new(size_t max_bytes)
{
	static _Atomic uint64_t last_serial;
	struct window *window = xcalloc(1, sizeof(*window));

	window->serial = ++last_serial;
	window->max_bytes = max_bytes;
	return window;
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
	window_stacks_clear(&window->stacks);
	map_clear(&window->index);
	free(window);
}

unsigned window_add_event(struct window *window, const char *name)
{
	vec_push(&window->events, { .name = xstrdup(name) });
	return (unsigned)window->events.count - 1;
}

static bool is_full(const struct window *window)
{
	return window->bytes >= window->max_bytes;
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
	if (is_full(window))
		return NULL;

	struct series *series = xcalloc(1, sizeof(*series));
	series->process = process_ref(process);
	series->image = image_ref(image);
	series->event = event;
	series->same_hash = map_put(&window->index, series_hash(process, image, event), series);
	vec_push(&window->series, series);
	/* It may come to hold the last references to its process and image. */
	window->bytes += sizeof(*series) + sizeof(*process) + sizeof(*image);
	return series;
}

static bool add_to_log(struct window *window, struct offset_log *log, uint64_t offset)
{
	if (!is_full(window)) {
		window->bytes -= offset_log_bytes(log);
		offset_log_make_room(log, offset);
		window->bytes += offset_log_bytes(log);
	}
	return offset_log_add(log, offset);
}

static bool add_to_table(struct window *window, struct count_table *table, const struct count *count, uint64_t period)
{
	struct count *sum = count_table_find(table, count->from, count->to);

	if (!sum && is_full(window))
		return false;
	if (!sum) {
		window->bytes += sizeof(*sum) + 4 * sizeof(uint32_t);
		sum = count_table_insert(table, count->from, count->to);
	}
	sum->count = count_add(sum->count, count->count);
	sum->mispredicts = count_add(sum->mispredicts, count->mispredicts);
	sum->weight += (double)period;
	return true;
}

bool window_add(struct window *window, struct series *series, enum count_kind kind, const struct count *count,
		uint64_t period)
{
	const bool logged = count->count == 1 && period == series->period && series_logs(kind) &&
			    add_to_log(window, series_log(series, kind), count->from);

	if (!logged && !add_to_table(window, &series->tables[kind], count, period))
		return false;
	series_add_totals(series, kind, count->count, period);
	return true;
}

bool window_add_stack(struct window *window, struct process *process, unsigned event, const char *thread,
		      const struct stack_frame *frames, size_t depth, enum stack_end end, uint64_t period)
{
	struct window_stacks *stacks = &window->stacks;
	const size_t before = window_stacks_bytes(stacks);
	struct series *series = NULL;
	uint32_t node = STACK_ROOT;

	if (is_full(window))
		return false;
	if (depth > MAX_STACK_DEPTH)
		end = STACK_TOO_DEEP;
	for (size_t i = MIN(depth, MAX_STACK_DEPTH); i--;) {
		struct image *image = frames[i].image;

		if (!series || series->image != image)
			series = window_find_series(window, process, image, event)
					 ?: window_add_series(window, process, image, event);
		if (!series)
			break;
		node = stack_tree_add(&stacks->tree, (struct stack_node){ node, window_stacks_slot(stacks, series),
									  frames[i].offset });
	}
	if (series)
		count_table_add(&stacks->counts, &(struct count){ node,
								  stack_thread_position(&stacks->threads,
											&stacks->thread_index, thread) *
										  STACK_KINDS +
									  end,
								  1, .weight = (double)MAX(period, 1) });
	window->bytes += window_stacks_bytes(stacks) - before;
	return series;
}

void window_note_jit_frame(struct window *window, struct series *series, uint64_t offset, uint64_t base,
			   uint64_t time_ns)
{
	const uint64_t last = map_get_number(&series->jit_frames, offset);
	const struct jit_sample frame = { offset + base, time_ns };

	if (last) {
		series->jit.items[last] = frame;
	} else if (!is_full(window) && !(series->image->kind == IMAGE_COPY && series->image->state & IMAGE_LOCATED)) {
		vec_push(&series->jit, frame);
		map_put_number(&series->jit_frames, offset, series->jit.count);
		vec_push(&series->jit, frame);
		window->bytes += 4 * (sizeof(frame) + sizeof(struct map_slot));
	}
}

void window_reserve_hops(struct window *window, struct series *series, size_t count)
{
	struct hop_table *hops = &series->hops;

	hop_table_settle(hops);
	while (!hop_table_has_room(hops, count) && !is_full(window)) {
		window->bytes -= hop_table_bytes(hops);
		hop_table_grow(hops);
		window->bytes += hop_table_bytes(hops);
	}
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

		uint64_t samples = (*series)->totals[COUNT_IP];
		window_tally(window, (*series)->event, TALLY_FILTERED, samples);
		filtered = count_add(filtered, samples);
		if ((*series)->stack_slot)
			window->stacks.series.items[(*series)->stack_slot - 1] = NULL;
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
