#include "store/counts/write.h"

#include <inttypes.h>

#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/counts/chunk.h"
#include "store/counts/lines.h"
#include "store/counts/timeline.h"
#include "store/sql.h"
#include "store/stacks/bind.h"

struct bound_series {
	struct series *series;
	struct binding binding;
	int64_t process_id;
};

struct writing {
	struct store *store;
	const struct window_source *source;
	int64_t origin_id, window_id, day, line, end_ns;
	int64_t *event_ids;
	struct bytes encoded;
};

static int64_t write_process(const struct writing *writing, const struct series *series, int64_t executable_id)
{
	CLEANUP(process_facts_clear) struct process_facts facts = process_get_facts(series->process);
	CLEANUP(freep) char *comm = text_inert(series->comm);
	CLEANUP(freep) char *cgroup = facts.cgroup ? text_inert(facts.cgroup) : NULL;
	CLEANUP(freep) char *unit = cgroup_unit(cgroup);
	CLEANUP(freep) char *executable = series->executable ? text_inert(series->executable->path) : NULL;
	CLEANUP(freep) char *ancestors = process_ancestors(series->process);
	/* Inert text has no line breaks. */
	CLEANUP(freep)
	char *labels = xasprintf("%s\n%" PRId64 "\n%s\n%s", comm, facts.uid, cgroup ?: "", executable ?: "");
	const struct container *container = facts.container ?: &(struct container){ 0 };
	int64_t boot_ns = writing->source->boot_ns;
	int64_t started_ns = boot_ns && facts.start_ticks ? boot_ns + (int64_t)facts.start_ticks * NS_PER_TICK : 0;

	return sql_run(writing->store,
		       "INSERT INTO process (origin_id, boot_id, pid, start_ticks, started_ns, comm, uid, cgroup, unit,"
		       " executable, executable_id, seen_ns, ancestors, variant,"
		       " container_id, container, image, pod, namespace)"
		       " VALUES (?1, ?2, ?3, ?4, ?5, ?6, nullif(?7, -1), ?8, ?9, ?10, ?11, ?12, ?13,"
		       /* A row of format 1 has the variant 0, and goes on if it fits. */
		       " ifnull((SELECT 0 FROM process WHERE (pid, start_ticks, boot_id, origin_id, variant) = (?3, "
		       "?4, ?2, ?1, 0)"
		       " AND (comm, uid, cgroup, executable) IS (?6, nullif(?7, -1), ?8, ?10)), ?14),"
		       " nullif(?15, ''), nullif(?16, ''), nullif(?17, ''), nullif(?18, ''), nullif(?19, ''))"
		       " ON CONFLICT DO UPDATE SET version = version + 1, seen_ns = ?12,"
		       /* The names of a container can become known after its start. */
		       " container_id = ifnull(container_id, excluded.container_id),"
		       " container = ifnull(container, excluded.container), image = ifnull(image, excluded.image),"
		       " pod = ifnull(pod, excluded.pod), namespace = ifnull(namespace, excluded.namespace),"
		       /* An orphan that is met again after a restart has a new parent. */
		       " ancestors = iif(ancestors = '', ?13, ancestors), executable_id = ifnull(?11, executable_id) "
		       "RETURNING id",
		       sql_int(writing->source->origin_id), sql_text(writing->source->boot_id),
		       sql_int(series->process->pid), sql_uint(facts.start_ticks), sql_id(started_ns), sql_text(comm),
		       sql_int(facts.uid), sql_text(cgroup), sql_text(unit), sql_text(executable),
		       sql_id(executable_id), sql_int(writing->end_ns), sql_text(ancestors),
		       sql_uint(hash_bytes(labels, strlen(labels)) >> 1 | 1), sql_text(container->id),
		       sql_text(container->labels[CONTAINER_NAME]), sql_text(container->labels[CONTAINER_IMAGE]),
		       sql_text(container->labels[CONTAINER_POD]), sql_text(container->labels[CONTAINER_NAMESPACE]));
}

static int64_t write_partition(const struct writing *writing, int64_t binary_id, unsigned event, uint64_t samples)
{
	return sql_run(writing->store,
		       "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples, line, run)"
		       " VALUES (?1, ?2, ?3, ?4, 1, ?5, ?6, ?7) ON CONFLICT DO UPDATE"
		       " SET version = version + 1, samples = count_add(samples, ?5) RETURNING id",
		       sql_int(writing->origin_id), sql_int(binary_id), sql_int(writing->event_ids[event]),
		       sql_int(writing->day), sql_uint(samples), sql_int(writing->line),
		       sql_int(writing->line ? writing->store->line.run : 0));
}

/* Copies a series' counts of one kind to the end of `all`, as offsets in its binary. */
static void take_counts(const struct bound_series *bound, enum count_kind kind, struct counts *all)
{
	CLEANUP(counts_clear) struct counts counts = series_counts(bound->series, kind);
	const struct binding *binding = &bound->binding;

	if (binding->addressless && kind != COUNT_IP)
		return;
	vec_each(entry, &counts) {
		if (entry->from != ADDRESS_FOREIGN || kind != COUNT_BRANCH)
			entry->from = binding->addressless ? 0 : entry->from + binding->shift;
		if (count_kind_has_pairs(kind) && entry->to != ADDRESS_FOREIGN)
			entry->to += binding->shift;
		if (all->items)
			vec_push(all, *entry);
	}
	if (!all->items) {
		*all = counts;
		counts = (struct counts){ 0 };
	}
}

/* Returns their total. One plain series needs no copy of its counts, which is several times its size. */
static uint64_t encode_series(const struct bound_series *first, const struct bound_series *end, enum count_kind kind,
			      struct bytes *out)
{
	CLEANUP(counts_clear) struct counts counts = { 0 };
	struct chunk_encoder encoder = { kind, out };

	if (end == first + 1 && !first->binding.addressless && !first->binding.shift &&
	    series_each_in_order(first->series, kind, chunk_encoder_add, &encoder))
		return chunk_encoder_finish(&encoder);
	for (const struct bound_series *bound = first; bound < end; bound++)
		take_counts(bound, kind, &counts);
	counts_normalize(&counts);
	chunk_encode(kind, &counts, out);
	return counts_total(&counts);
}

/* Takes what is encoded. */
static void write_chunk(struct writing *writing, int64_t partition_id, int64_t process_id, enum count_kind kind,
			uint64_t total, uint64_t period)
{
	sql_run(writing->store,
		"INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, data)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
		sql_int(partition_id), sql_int(writing->window_id), sql_int(process_id), sql_int(kind), sql_uint(total),
		sql_uint(period), sql_blob(writing->encoded.items, writing->encoded.count));
	writing->encoded.count = 0;
}

/* [first, end) share a process, a binary and an event: a file mapped in several parts gives one chunk. */
static void write_chunks(struct writing *writing, const struct bound_series *first, const struct bound_series *end)
{
	int64_t partition_id = 0;

	for (enum count_kind kind = COUNT_IP; kind < COUNT_KINDS; kind++) {
		const uint64_t total = encode_series(first, end, kind, &writing->encoded);
		uint64_t period = 0;

		if (!total)
			continue;
		for (const struct bound_series *bound = first; bound < end; bound++)
			period = count_add(period, bound->series->periods[kind]);
		if (!partition_id)
			partition_id = write_partition(writing, first->binding.binary_id, first->series->event,
						       kind == COUNT_IP ? total : 0);
		write_chunk(writing, partition_id, first->process_id, kind, total, period);
	}
}

/* Clears the part. */
static void write_stack_part(struct writing *writing, int64_t partition_id, enum count_kind kind,
			     struct stack_part *part)
{
	struct counts *counts = &part->counts.entries;

	counts_normalize(counts);
	chunk_encode(kind, counts, &writing->encoded);
	write_chunk(writing, partition_id, part->process_id, kind, counts_total(counts),
		    chunk_round_period(counts_weight(counts)));
	count_table_clear(&part->counts);
}

static void write_stacks(struct writing *writing, const struct window_stacks *stacks, unsigned event,
			 const struct frame_binding *bindings)
{
	static const struct binary_record owner = { BINARY_UNMAPPED, STACKS_IDENTITY, "", NULL, STACKS_IDENTITY };
	CLEANUP(stack_parts_clear) struct stack_parts by_process = { 0 }, by_binary = { 0 };
	bool has_stacks = false;

	vec_each(count, &stacks->counts.entries)
		has_stacks |= window_stack_is_of(stacks, count, event);
	if (!has_stacks)
		return;

	const int64_t partition_id = write_partition(writing, store_add_binary(writing->store, &owner), event, 0);
	store_bind_stacks(writing->store, partition_id, stacks, event, bindings, &by_process, &by_binary);
	vec_each(part, &by_process)
		write_stack_part(writing, partition_id, CHUNK_STACKS, part);
	vec_each(part, &by_binary)
		write_stack_part(writing, write_partition(writing, part->binary_id, event, 0), CHUNK_FRAMES, part);
}

static void write_tallies(const struct writing *writing, const struct window *window, unsigned event)
{
	int64_t partition_id = 0;

	for (enum tally tally = 0; tally < TALLIES; tally++) {
		uint64_t count = window->events.items[event].tallies[tally];

		/* Merges and expiry keep only the windows that some row refers to. */
		if (!count && !(tally == TALLY_IDLE && writing->source->live && window_is_empty(window)))
			continue;
		if (!partition_id)
			partition_id = write_partition(writing, store_pseudo_binary(writing->store, BINARY_UNMAPPED),
						       event, 0);
		sql_run(writing->store,
			"INSERT INTO tally VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count_add(count, "
			"?4)",
			sql_int(partition_id), sql_int(writing->window_id), sql_text(tally_name(tally)),
			sql_uint(count));
	}
}

static int compare_bound(const void *left, const void *right)
{
	const struct bound_series *a = left, *b = right;

	return COMPARE(a->process_id, b->process_id) ?: COMPARE(a->binding.binary_id, b->binding.binary_id) ?: COMPARE(a->series->event, b->series->event);
}

/* One statement for each process, and one more when its main program turns up. */
static void write_processes(const struct writing *writing, struct bound_series *all, size_t count)
{
	CLEANUP(map_clear) struct map written = { 0 };

	for (struct bound_series *bound = all; bound < all + count; bound++) {
		const struct series *series = bound->series;
		const struct bound_series *earlier = map_put(&written, (uintptr_t)series->process, bound);
		bool main_program = series->executable && streq(series->image->path, series->executable->path) &&
				    !bound->binding.addressless;

		bound->process_id =
			earlier && !main_program
				? earlier->process_id
				: write_process(writing, series, main_program ? bound->binding.binary_id : 0);
	}
}

void store_write_window(struct store *store, const struct window_source *source, struct window *window,
			const struct binding *bindings)
{
	size_t count = window->series.count;
	CLEANUP(freep) struct bound_series *all = xcalloc(count, sizeof(*all));
	CLEANUP(freep) int64_t *event_ids = xcalloc(window->events.count, sizeof(*event_ids));
	int64_t origin_id = source->live ? store_place_window(store, source->origin_id, window) : source->origin_id;
	struct writing writing = {
		.store = store,
		.source = source,
		.origin_id = origin_id,
		.day = (window->start_ns / 2 + window->end_ns / 2) / NS_PER_DAY,
		.end_ns = window->end_ns,
		.event_ids = event_ids,
	};

	if (sql_run(store, "SELECT own FROM origin WHERE id = ?1", sql_int(origin_id)))
		writing.line = store_open_line(store, writing.day, source->boot_ns, window->end_ns);
	writing.window_id = sql_run(store,
				    "INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz)"
				    " VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET end_ns = ?3 RETURNING id",
				    sql_int(origin_id), sql_int(window->start_ns), sql_int(window->end_ns),
				    sql_uint(window->frequency_hz));
	for (unsigned event = 0; event < window->events.count; event++) {
		event_ids[event] = store_event(store, window->events.items[event].name);
		write_tallies(&writing, window, event);
	}

	for (size_t i = 0; i < count; i++)
		all[i] = (struct bound_series){ window->series.items[i], bindings[i] };
	write_processes(&writing, all, count);
	qsort(all, count, sizeof(*all), compare_bound);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_bound(&all[first], &all[end]) == 0)
			end++;
		write_chunks(&writing, all + first, all + end);
	}

	CLEANUP(freep) struct frame_binding *framed = xcalloc(window->stacks.series.count, sizeof(*framed));
	for (const struct bound_series *bound = all; bound < all + count; bound++)
		if (bound->series->stack_slot)
			framed[bound->series->stack_slot - 1] =
				(struct frame_binding){ bound->binding.addressless ? 0 : bound->binding.binary_id,
							bound->binding.shift, bound->process_id };
	for (unsigned event = 0; event < window->events.count; event++)
		write_stacks(&writing, &window->stacks, event, framed);
	bytes_clear(&writing.encoded);
}
