#include "store/evidence/losses.h"
#include "store/evidence/rosters.h"
#include "store/fleet/summed.h"
#include "worker/fleet/pull.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))

static void take_periods(struct cursor *row, struct watch_periods *periods)
{
	struct cursor begins = row_take_array(row, 8), ends = row_take_array(row, 8), states = row_take_array(row, 1);
	struct cursor loaded = row_take_array(row, 8), starts = row_take_array(row, 8),
		      unseen_starts = row_take_array(row, 8);
	size_t size = states.left * 8;

	row->bad |= begins.left != size || ends.left != size || loaded.left != size || starts.left != size ||
		    unseen_starts.left != size;
	while (!row->bad && states.left) {
		struct watch_period period = { pull_take_time(&begins),	 pull_take_time(&ends),
					       cursor_u8(&states),	 pull_take_time(&loaded),
					       pull_take_count(&starts), pull_take_count(&unseen_starts) };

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

/* From the columns origin, origin_kind, host_id and host_name. */
static int64_t take_origin(struct pull *pull, struct cursor *row)
{
	CLEANUP(freep) char *uuid = pull_take_text(row);
	CLEANUP(freep) char *kind = pull_take_text(row);
	CLEANUP(freep) char *host_id = pull_take_text(row);
	CLEANUP(freep) char *host_name = pull_take_text(row);

	row->bad |= streq(kind, "sum");
	return store_add_origin(pull->store, uuid, kind, host_id, host_name);
}

static uint64_t take_hash(struct cursor *row)
{
	struct cursor hash = row_take_blob(row);

	return hash.left ? hash_bytes(hash.pos, hash.left) : 0;
}

/* Leaves the periods in `old`. */
static struct pulled_record *take_head(struct pull *pull, struct cursor *row)
{
	vec_push(&pull->records, { .key.binary_id = pull_take_binary(pull, row) });

	struct pulled_record *pulled = vec_last(&pull->records);
	pulled->key.source = take_source(row);
	pulled->key.origin_id = take_origin(pull, row);
	pulled->record.time_ns = pull_take_time(row);
	pulled->record.version = (int64_t)pull_take_count(row);
	take_periods(row, &pulled->old.periods);
	for (size_t left = row_take_count(row); left; left--)
		vec_push(&pulled->record.copies, pull_take_text(row));
	return pulled;
}

void pull_read_old_record(struct pull *pull, struct cursor *row)
{
	struct pulled_record *pulled = take_head(pull, row);
	struct format_1_record *old = &pulled->old;

	pulled->is_old = true;
	old->source = pulled->key.source;
	old->version = pulled->record.version;
	old->time_ns = pulled->record.time_ns;
	old->has_copies = pulled->record.copies.count;
	old->roster_key = take_hash(row);
	old->arming_times = row_take_blob(row);

	int64_t run = pull_take_time(row);
	uint64_t first_ms = cursor_u64(row), last_ms = cursor_u64(row);
	if (old->source == EVIDENCE_SAMPLES && old->arming_times.left) {
		struct cursor times = old->arming_times;

		first_ms = cursor_uleb(&times);
		last_ms = count_add(first_ms, cursor_uleb(&times));
	}
	pulled->key.run = old->source == EVIDENCE_SAMPLES ? run : format_1_run(old);
	row->bad |= first_ms > MAX_MS || last_ms > MAX_MS;
	/* Verdicts ask when a host first sampled the build. No function has this address. */
	if (old->source == EVIDENCE_SAMPLES && last_ms && !row->bad)
		vec_push(&pulled->record.marks,
			 { UINT64_MAX, MARK_SAMPLE, (int64_t)first_ms * NS_PER_MS, (int64_t)last_ms * NS_PER_MS });
}

void pull_read_run(struct pull *pull, struct cursor *row)
{
	struct pulled_record *pulled = take_head(pull, row);
	size_t count = pulled->old.periods.count;

	pulled->key.run = pull_take_time(row);

	struct cursor positions = row_take_array(row, 8), versions = row_take_array(row, 8);
	row->bad |= row_take_count(row) != count || positions.left != 8 * count || versions.left != 8 * count;
	pulled->rosters = *row;
	vec_each(period, &pulled->old.periods) {
		vec_push(&pulled->record.periods,
			 { pull_take_time(&positions), pull_take_time(&versions), .period = *period });
		row_take_blob(row);
	}
	watch_periods_clear(&pulled->old.periods);
	row->bad |= !marks_decode(row_take_blob(row), &pulled->record.marks);
}

static void keep_part(struct map *parts, uint64_t hash, struct pulled_part part)
{
	struct pulled_part *kept = xcalloc(1, sizeof(*kept));

	*kept = part;
	free(map_put(parts, hash, kept));
}

static void drop_parts(struct map *parts)
{
	map_each(slot, parts)
		free(slot->value);
	map_clear(parts);
}

void pull_read_old_roster(struct pull *pull, struct cursor *row)
{
	uint64_t hash = take_hash(row);

	keep_part(&pull->old_rosters, hash, (struct pulled_part){ row_take_blob(row) });
}

void pull_read_sites(struct pull *pull, struct cursor *row)
{
	CLEANUP(sites_clear) struct sites sites = { 0 };
	uint64_t hash = take_hash(row);
	struct cursor encoded = row_take_blob(row);

	row->bad |= !sites_decode(encoded, &sites);
	keep_part(
		&pull->sites, hash,
		(struct pulled_part){ .id = store_add_encoded_sites(pull->store, encoded), .site_count = sites.count });
}

/* One whose sites came too late for this pull is of a period that did too. */
void pull_read_roster(struct pull *pull, struct cursor *row)
{
	uint64_t hash = take_hash(row);
	const struct pulled_part *sites = map_get(&pull->sites, take_hash(row));
	struct cursor armed = row_take_blob(row), refused = row_take_blob(row);

	if (!sites)
		return;
	row->bad |= armed.left != bitmap_bytes(sites->site_count) || refused.left != armed.left;
	keep_part(&pull->rosters, hash,
		  (struct pulled_part){ .id = store_add_encoded_roster(pull->store, sites->id, armed, refused) });
}

/* The server has left out those whose records it has, so no record here makes up for one. */
void pull_read_loss(struct pull *pull, struct cursor *row)
{
	CLEANUP(freep) char *stem = pull_take_text(row);
	CLEANUP(freep) char *identity = pull_take_text(row);
	int64_t origin_id = take_origin(pull, row);

	store_unite_loss(pull->store,
			 &(struct loss){ stem, identity, origin_id, RUN_WITHOUT_EVIDENCE, 1, pull_take_time(row) });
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

void pull_read_withdrawal(struct pull *pull, struct cursor *row)
{
	struct evidence_key key = { pull_take_binary(pull, row) };

	key.source = take_source(row);

	CLEANUP(freep) char *uuid = pull_take_text(row);
	key.origin_id = store_find_origin(pull->store, uuid);
	key.run = pull_take_time(row);

	int64_t version = (int64_t)pull_take_count(row);
	if (!row->bad && key.origin_id)
		store_unite_record(pull->store, &key, &(struct stored_record){ .withdrawn = version });
}

/* `converted` is for format_1_convert(). Returns false if a roster is missing or damaged. */
static bool find_rosters(struct pull *pull, struct pulled_record *pulled, struct map *converted)
{
	bool whole = true;

	if (pulled->is_old) {
		const struct pulled_part *roster = map_get(&pull->old_rosters, pulled->old.roster_key);

		pulled->old.roster = roster ? roster->bytes : cursor_over(NULL, 0);
		return format_1_convert(pull->store, &pulled->old, converted, &pulled->record) &&
		       (roster || !pulled->old.roster_key);
	}
	vec_each(period, &pulled->record.periods) {
		const struct pulled_part *roster = map_get(&pull->rosters, take_hash(&pulled->rosters));

		if (period->period.state == WATCH_ARMED && roster)
			period->roster_id = roster->id;
		whole &= period->period.state != WATCH_ARMED || roster;
	}
	return whole;
}

static void drop_armed_periods(struct stored_record *record)
{
	size_t kept = 0;

	vec_each(period, &record->periods)
		if (period->period.state != WATCH_ARMED)
			record->periods.items[kept++] = *period;
	record->periods.count = kept;
}

void pull_write_evidence(struct pull *pull)
{
	CLEANUP(map_clear) struct map converted = { 0 };
	size_t left_out = 0;

	vec_each(pulled, &pull->records) {
		if (!find_rosters(pull, pulled, &converted)) {
			drop_armed_periods(&pulled->record);
			left_out++;
		}
		if (pulled->key.binary_id)
			store_unite_record(pull->store, &pulled->key, &pulled->record);
		stored_record_clear(&pulled->record);
		watch_periods_clear(&pulled->old.periods);
	}
	vec_clear(&pull->records);
	vec_each(build, &pull->builds) {
		marks_normalize(&build->ran);
		if (build->ran.count)
			store_unite_record(pull->store,
					   &(struct evidence_key){ build->id, pull->origin_id, EVIDENCE_SAMPLES },
					   &(struct stored_record){ .version = 1, .marks = build->ran });
		marks_clear(&build->ran);
	}
	drop_parts(&pull->old_rosters);
	drop_parts(&pull->sites);
	drop_parts(&pull->rosters);
	if (left_out)
		query_warn(pull->query,
			   "the server lacks what %zu of the watches had armed, so their time is left out; push again "
			   "with --resend",
			   left_out);
}
