#include "store/fleet/summed.h"

#include "store/catalog.h"
#include "store/counts/chunk.h"
#include "store/sql.h"

int64_t store_begin_sum(struct store *store)
{
	int64_t id = sql_run(store, "INSERT INTO origin (uuid, kind, own, host_id, host_name, label)"
				    " VALUES (lower(hex(randomblob(16))), 'sum', 0, '', '', '') RETURNING id");

	sql_run(store,
		"INSERT INTO process (id, origin_id, boot_id, pid, start_ticks, comm) VALUES (?1, ?1, '', -1, 0, "
		"'(fleet)')",
		sql_int(id));
	return id;
}

bool store_is_only_summed(struct store *store)
{
	/* A pull leaves every label empty and no origin its own, unlike an import or a recording. */
	return store_is_summed(store) && !sql_run(store, "SELECT 1 FROM origin WHERE own OR label != ''");
}

struct store_contents store_describe_sum(struct store *store)
{
	return (struct store_contents){
		.hosts = sql_run(
			store,
			"SELECT count(*) FROM (SELECT DISTINCT host_id, host_name FROM origin WHERE kind != 'sum')"),
		.binaries = sql_run(store, "SELECT count(*) FROM binary WHERE kind != 'unmapped'"),
		.samples = sql_run(store, "SELECT count_sum(samples) FROM merge_unit"),
	};
}

int64_t store_find_origin(struct store *store, const char *uuid)
{
	return sql_run(store, "SELECT id FROM origin WHERE uuid = ?1", sql_text(uuid));
}

int64_t store_add_origin(struct store *store, const char *uuid, const char *kind, const char *host_id,
			 const char *host_name)
{
	return store_find_origin(store, uuid)
		       ?: sql_run(store,
				  "INSERT INTO origin (uuid, kind, own, host_id, host_name, label)"
				  " VALUES (?1, ?2, 0, ?3, ?4, '') RETURNING id",
				  sql_text(uuid), sql_text(kind), sql_text(host_id), sql_text(host_name));
}

static int64_t write_window(struct store *store, const struct summed_window *window)
{
	return sql_run(store,
		       "INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz) VALUES (?1, ?2, ?3, ?4)"
		       " ON CONFLICT DO UPDATE SET end_ns = ?3 RETURNING id",
		       sql_int(window->origin_id), sql_int(window->start_ns), sql_int(window->end_ns),
		       sql_uint(window->frequency_hz));
}

static int64_t write_partition(struct store *store, const struct summed_window *window, int64_t binary_id,
			       uint64_t samples)
{
	return sql_run(store,
		       "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples)"
		       " VALUES (?1, ?2, ?3, ?4, 1, ?5) ON CONFLICT DO UPDATE SET samples = count_add(samples, ?5)"
		       " RETURNING id",
		       sql_int(window->origin_id), sql_int(binary_id), sql_int(window->event_id),
		       sql_int(window->end_ns / NS_PER_DAY), sql_uint(samples));
}

void store_add_summed_counts(struct store *store, const struct summed_window *window, int64_t binary_id,
			     enum count_kind kind, struct counts *counts, const struct spans *spans)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 }, encoded_spans = { 0 };
	int64_t window_id = write_window(store, window);
	int64_t partition_id = write_partition(store, window, binary_id, kind == COUNT_IP ? counts_total(counts) : 0);

	spans_encode(spans, &encoded_spans);
	for (size_t next = 0; next < counts->count;) {
		CLEANUP(counts_clear) struct counts alike = chunk_take_alike(counts, &next);

		encoded.count = 0;
		chunk_encode(kind, &alike, &encoded);
		sql_run(store,
			"INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, spans, data)"
			" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
			sql_int(partition_id), sql_int(window_id), sql_int(window->origin_id), sql_int(kind),
			sql_uint(counts_total(&alike)), sql_uint(chunk_round_period(counts_weight(&alike))),
			sql_blob(encoded_spans.items, encoded_spans.count), sql_blob(encoded.items, encoded.count));
	}
}

void store_add_summed_tally(struct store *store, const struct summed_window *window, const char *name, uint64_t count)
{
	int64_t partition_id = write_partition(store, window, store_pseudo_binary(store, BINARY_UNMAPPED), 0);

	sql_run(store, "INSERT OR REPLACE INTO tally VALUES (?1, ?2, ?3, ?4)", sql_int(partition_id),
		sql_int(write_window(store, window)), sql_text(name), sql_uint(count));
}
