#include <inttypes.h>

#include "daemon/query/pull.h"
#include "daemon/store/evidence.h"
#include "daemon/store/summed.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))

static void take_periods(struct cursor *row, struct watch_periods *periods)
{
	struct cursor begins = row_take_array(row, 8), ends = row_take_array(row, 8), states = row_take_array(row, 1);
	struct cursor loaded = row_take_array(row, 8), starts = row_take_array(row, 8), elders = row_take_array(row, 8);
	size_t size = states.left * 8;

	row->bad |= begins.left != size || ends.left != size || loaded.left != size || starts.left != size ||
		    elders.left != size;
	while (!row->bad && states.left) {
		struct watch_period period = { pull_take_time(&begins),	 pull_take_time(&ends),
					       cursor_u8(&states),	 pull_take_time(&loaded),
					       pull_take_count(&starts), pull_take_count(&elders) };

		row->bad |= period.state >= WATCH_STATES;
		vec_push(periods, period);
	}
}

static enum evidence_source take_source(struct cursor *row)
{
	uint8_t source = cursor_u8(row);

	row->bad |= source >= EVIDENCE_SOURCES;
	return source;
}

void pull_read_record(struct pull *pull, struct cursor *row)
{
	struct pulled_record record = { .binary_id = pull_take_binary(pull, row) };
	struct evidence *evidence = &record.evidence;
	CLEANUP(arming_times_clear) struct arming_times times = { 0 };

	evidence->source = take_source(row);

	CLEANUP(freep) char *uuid = pull_take_text(row);
	CLEANUP(freep) char *kind = pull_take_text(row);
	evidence->host_id = pull_take_text(row);
	evidence->host_name = pull_take_text(row);
	evidence->time_ns = pull_take_time(row);
	record.roster = pull_take_text(row);
	record.armed = row_take_blob(row);
	take_periods(row, &evidence->periods);
	for (size_t left = row_take_count(row); left; left--)
		vec_push(&evidence->copies, pull_take_text(row));
	row->bad |= streq(kind, "sum") || !arming_times_decode(record.armed, &times);
	record.origin_id = store_add_origin(pull->store, uuid, kind, evidence);
	vec_push(&pull->records, record);
}

void pull_read_roster(struct pull *pull, struct cursor *row)
{
	CLEANUP(marks_clear) struct marks marks = { 0 };
	CLEANUP(freep) char *hash = pull_take_text(row);
	struct cursor encoded = row_take_blob(row);

	row->bad |= !marks_decode(encoded, &marks);
	json_put(pull->rosters, hash, json_integer(store_add_roster(pull->store, encoded.pos, encoded.left)));
}

void pull_read_mark(struct pull *pull, struct cursor *row)
{
	struct pulled_build *build = pull_take_build(pull, row);
	uint64_t vaddr = cursor_u64(row);
	uint8_t kinds = cursor_u8(row) & MARK_RAN;
	uint64_t first_ms = cursor_u64(row), last_ms = cursor_u64(row), samples = pull_take_count(row);

	row->bad |= !build || !build->id || !kinds || first_ms > MAX_MS || last_ms > MAX_MS;
	if (!row->bad)
		vec_push(&build->ran,
			 { vaddr, kinds, (int64_t)first_ms * NS_PER_MS, (int64_t)last_ms * NS_PER_MS, samples });
}

static char *record_key(int64_t binary_id, int64_t origin_id, enum evidence_source source)
{
	return xasprintf("%" PRId64 " %" PRId64 " %d", binary_id, origin_id, source);
}

void pull_read_beginning(struct pull *pull, struct cursor *row)
{
	int64_t binary_id = pull_take_binary(pull, row);
	enum evidence_source source = take_source(row);
	CLEANUP(freep) char *uuid = pull_take_text(row);
	CLEANUP(freep) char *key = record_key(binary_id, store_find_origin(pull->store, uuid), source);

	json_put(pull->beginnings, key, json_integer(pull_take_time(row)));
}

/* Whether the marks that were summed include all that this record's watch has seen. */
static bool is_in_sum(const struct pull *pull, const struct pulled_record *record)
{
	CLEANUP(freep) char *key = record_key(record->binary_id, record->origin_id, record->evidence.source);
	const json_t *beginning = json_object_get(pull->beginnings, key);

	return beginning && json_integer_value(beginning) == record->evidence.time_ns;
}

void pull_write_evidence(struct pull *pull)
{
	size_t left_out = 0;

	vec_each(record, &pull->records) {
		int64_t roster_id = (int64_t)json_get_count(pull->rosters, record->roster);

		if (record->evidence.periods.count && (!is_in_sum(pull, record) || (*record->roster && !roster_id))) {
			record->evidence.periods.count = 0;
			left_out++;
		}
		store_add_bare_record(pull->store, record->binary_id, record->origin_id, &record->evidence, roster_id,
				      record->armed);
		evidence_clear(&record->evidence);
		free(record->roster);
	}
	vec_clear(&pull->records);
	vec_each(build, &pull->builds) {
		marks_normalize(&build->ran);
		if (build->ran.count)
			store_put_marks(pull->store,
					&(struct evidence_key){ build->id, pull->origin_id, EVIDENCE_SAMPLES },
					&build->ran, 0);
		marks_clear(&build->ran);
	}
	json_object_clear(pull->rosters);
	json_object_clear(pull->beginnings);
	if (left_out)
		query_warn(pull->query,
			   "%zu of the watches changed during the pull, so their time is left out; pull again",
			   left_out);
}
