/* The replies are foreign bytes. Each has a reader, which makes the cursor bad if a row makes no sense. */
#include "worker/fleet/pull.h"

#include <math.h>

#include "analysis/binary/elf/elf_file.h"
#include "common/base/compare.h"
#include "common/base/text/text.h"
#include "common/fleet/pulled.h"
#include "store/catalog.h"
#include "store/evidence/losses.h"
#include "store/evidence/rosters.h"
#include "store/evidence/surveys.h"
#include "store/fleet/summed.h"
#include "store/schema/evidence_format_1.h"
#include "worker/query.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))
#define MAX_EVENTS 4096

struct build {
	char *identity;
	int64_t id; /* 0 until the server has described it */
	struct marks ran;
};

/* An evidence record that waits for its rosters. */
struct waiting_record {
	struct evidence_key key;
	struct stored_record record;
	bool is_old;
	struct format_1_record old;	/* if so */
	struct row_numbers roster_keys; /* if not: one for each period */
};

/* An old roster, a site table or a roster. */
struct part {
	struct cursor bytes;
	int64_t id;
	size_t site_count;
};

/* The counts of one binary, event, rate and kind. */
struct summed_series {
	int64_t binary_id;
	uint64_t event_key, frequency_hz;
	enum count_kind kind;
	struct counts counts;
};

struct sampled_time {
	int64_t binary_id;
	uint64_t event_key, sampled_ms;
};

struct event {
	uint64_t key;
	int64_t id, start_ns, end_ns;
	uint64_t sampled_ms, placed_ms;
	struct strings tally_names;
	struct row_numbers tally_counts;
};

struct pull {
	struct store *store;
	int64_t origin_id; /* of the sums */
	size_t left_out;

	/* Of the batch being read. */
	VEC(struct build) builds;
	VEC(struct waiting_record) records;
	struct map old_rosters, sites, rosters; /* struct part, by key_of() their hash */

	/* Of all batches. */
	VEC(struct summed_series) series;
	VEC(struct sampled_time) times;
	VEC(struct event) events;
};

/* The id of the binary at a position in the batch. Without one, the reply is bad. */
static int64_t binary_at(const struct pull *pull, uint64_t position, struct cursor *reply)
{
	const int64_t id = position - 1 < pull->builds.count ? pull->builds.items[position - 1].id : 0;

	reply->bad |= !id;
	return id;
}

static struct bytes borrow(struct cursor blob)
{
	return (struct bytes){ .items = (uint8_t *)blob.pos, .count = blob.left };
}

static void read_builds(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_build, row, reply) {
		CLEANUP(freep) char *raw = row_blob_text(row.identity);

		vec_push(&pull->builds, { text_inert(raw) });
	}
}

/* Layouts and surveys are checked by whatever reads them, as those of any database are. */
static void read_binaries(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_binary, row, reply) {
		const enum binary_kind kind = binary_kind_named(row.kind);
		const struct bytes layout = borrow(row.layout);

		reply->bad |= row.build - 1 >= pull->builds.count || kind == BINARY_KINDS || row.names > NAMES_SYMTAB;
		if (reply->bad)
			return;

		struct build *build = &pull->builds.items[row.build - 1];
		build->id = store_add_binary(
			pull->store, &(struct binary_record){ kind, build->identity, row.build_id,
							      *row.code_hash ? row.code_hash : NULL, row.path });
		if (layout.count)
			store_offer_layout(pull->store, build->id, (int)row.names, row.owner_uid, &layout);
	}
}

static void read_paths(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_path, row, reply) {
		const int64_t id = binary_at(pull, row.build, reply);

		store_add_path(pull->store, id, row.path);
		store_prefer_first_path(pull->store, id);
	}
}

static void read_surveys(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_survey, row, reply) {
		const struct bytes survey = borrow(row.survey);

		store_offer_survey(pull->store, binary_at(pull, row.build, reply), row.owner_uid, &survey);
	}
}

static uint64_t key_of(const char *hash)
{
	return *hash ? hash_text(hash) : 0;
}

/* HEAD_OF gives the columns that a row of either kind of evidence record has. It borrows from the row. */
struct head {
	PULLED_HEAD(ROW_FIELD, head)
};
#define COPY_FIELD(row, name, type) .name = (row).name,
#define HEAD_OF(row) (&(struct head){ PULLED_HEAD(COPY_FIELD, row) })

/* Leaves the periods in `old`. */
static struct waiting_record *add_record(struct pull *pull, const struct head *head, struct cursor *reply)
{
	const size_t count = head->period_state.count;
	struct waiting_record waiting = {
		{ binary_at(pull, head->build, reply),
		  store_add_origin(pull->store, head->origin, head->origin_kind, head->host_id, head->host_name),
		  head->source },
		{ (int64_t)head->version, .time_ns = head->time_ns },
	};

	reply->bad |= head->source >= EVIDENCE_SOURCES || streq(head->origin_kind, "sum") ||
		      head->period_start_ns.count != count || head->period_end_ns.count != count ||
		      head->period_loaded_ns.count != count || head->period_starts.count != count ||
		      head->period_elders.count != count;
	for (size_t i = 0; !reply->bad && i < count; i++) {
		reply->bad |= head->period_state.items[i] >= WATCH_STATES;
		vec_push(&waiting.old.periods,
			 { (int64_t)head->period_start_ns.items[i], (int64_t)head->period_end_ns.items[i],
			   head->period_state.items[i], (int64_t)head->period_loaded_ns.items[i],
			   head->period_starts.items[i], head->period_elders.items[i] });
	}
	vec_each(path, &head->copies)
		vec_push(&waiting.record.copies, xstrdup(*path));
	vec_push(&pull->records, waiting);
	return vec_last(&pull->records);
}

static void read_old_records(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_old_record, row, reply) {
		struct waiting_record *waiting = add_record(pull, HEAD_OF(row), reply);
		const bool of_samples = row.source == EVIDENCE_SAMPLES;

		waiting->is_old = true;
		waiting->old = (struct format_1_record){ row.source,
							 (int64_t)row.version,
							 row.time_ns,
							 .arming_times = row.armed,
							 .roster_key = key_of(row.roster),
							 .periods = waiting->old.periods,
							 .has_copies = row.copies.count };
		waiting->key.run = of_samples ? row.sample_run : format_1_run(&waiting->old);
		if (of_samples && row.armed.left) {
			row.first_ms = cursor_uleb(&row.armed);
			row.by_ms = count_add(row.first_ms, cursor_uleb(&row.armed));
		}
		reply->bad |= row.first_ms > MAX_MS || row.by_ms > MAX_MS;
		/* Verdicts ask when a host first sampled the build. No function has this address. */
		if (of_samples && row.by_ms && !reply->bad)
			vec_push(&waiting->record.marks, { UINT64_MAX, MARK_SAMPLE, (int64_t)row.first_ms * NS_PER_MS,
							   (int64_t)row.by_ms * NS_PER_MS });
	}
}

static void read_runs(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_run, row, reply) {
		struct waiting_record *waiting = add_record(pull, HEAD_OF(row), reply);
		const size_t count = row.period_state.count;

		waiting->key.run = row.run;
		reply->bad |= row.period_position.count != count || row.period_version.count != count ||
			      row.period_roster.count != count ||
			      !marks_decode(row.lost_probes, &waiting->record.marks);
		for (size_t i = 0; !reply->bad && i < count; i++) {
			vec_push(&waiting->record.periods,
				 { (int64_t)row.period_position.items[i], (int64_t)row.period_version.items[i],
				   .period = waiting->old.periods.items[i] });
			vec_push(&waiting->roster_keys, key_of(row.period_roster.items[i]));
		}
		watch_periods_clear(&waiting->old.periods);
	}
}

static void keep_part(struct map *parts, const char *hash, struct part part)
{
	struct part *kept = xcalloc(1, sizeof(*kept));

	*kept = part;
	free(map_put(parts, key_of(hash), kept));
}

static void drop_parts(struct map *parts)
{
	map_each(slot, parts)
		free(slot->value);
	map_clear(parts);
}

static void read_old_rosters(struct pull *pull, struct cursor *reply)
{
	rows_each(fleet_old_roster, row, reply)
		keep_part(&pull->old_rosters, row.hash, (struct part){ row.marks });
}

static void read_sites(struct pull *pull, struct cursor *reply)
{
	rows_each(fleet_site_table, row, reply) {
		CLEANUP(sites_clear) struct sites sites = { 0 };

		reply->bad |= !sites_decode(row.sites, &sites);
		keep_part(&pull->sites, row.hash,
			  (struct part){ .id = store_add_encoded_sites(pull->store, row.sites),
					 .site_count = sites.count });
	}
}

static void read_rosters(struct pull *pull, struct cursor *reply)
{
	rows_each(fleet_roster, row, reply) {
		const struct part *sites = map_get(&pull->sites, key_of(row.sites_hash));

		/* It was pushed during this pull, so none of the periods that were read uses it. */
		if (!sites)
			continue;
		reply->bad |= row.armed.left != bitmap_bytes(sites->site_count) || row.refused.left != row.armed.left;
		keep_part(&pull->rosters, row.hash,
			  (struct part){
				  .id = store_add_encoded_roster(pull->store, sites->id, row.armed, row.refused) });
	}
}

/* The server has left out the losses whose records it has, so these are stored under a run that no record has. */
static void read_losses(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_loss, row, reply) {
		int64_t origin_id =
			store_add_origin(pull->store, row.origin, row.origin_kind, row.host_id, row.host_name);

		reply->bad |= streq(row.origin_kind, "sum");
		store_unite_loss(pull->store, &(struct loss){ row.stem, row.identity, origin_id, RUN_WITHOUT_EVIDENCE,
							      1, row.lost_ns });
	}
}

static void read_marks(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_mark, row, reply) {
		reply->bad |= !(row.kinds & MARK_RAN) || row.first_ms > MAX_MS || row.last_ms > MAX_MS;
		if (binary_at(pull, row.build, reply) && !reply->bad)
			vec_push(&pull->builds.items[row.build - 1].ran,
				 { row.vaddr, row.kinds & MARK_RUN_BITS, (int64_t)row.first_ms * NS_PER_MS,
				   (int64_t)row.last_ms * NS_PER_MS, row.samples });
	}
}

static void read_withdrawals(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_withdrawal, row, reply) {
		const struct evidence_key key = { binary_at(pull, row.build, reply),
						  store_find_origin(pull->store, row.origin), row.source, row.run };

		reply->bad |= row.source >= EVIDENCE_SOURCES;
		if (!reply->bad && key.origin_id)
			store_unite_record(pull->store, &key,
					   &(struct stored_record){ .withdrawn = (int64_t)row.version });
	}
}

/* `converted` is for format_1_convert(). Returns false if a roster is missing or damaged. */
static bool find_rosters(struct pull *pull, struct waiting_record *waiting, struct map *converted)
{
	bool whole = true;

	if (waiting->is_old) {
		const struct part *roster = map_get(&pull->old_rosters, waiting->old.roster_key);

		waiting->old.roster = roster ? roster->bytes : cursor_over(NULL, 0);
		return format_1_convert(pull->store, &waiting->old, converted, &waiting->record) &&
		       (roster || !waiting->old.roster_key);
	}
	for (size_t i = 0; i < waiting->roster_keys.count; i++) {
		const struct part *roster = map_get(&pull->rosters, waiting->roster_keys.items[i]);
		struct stored_period *period = &waiting->record.periods.items[i];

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

/* Writes the batch's evidence, and forgets its builds. */
static void end_batch(struct pull *pull)
{
	CLEANUP(map_clear) struct map converted = { 0 };

	vec_each(waiting, &pull->records) {
		if (!find_rosters(pull, waiting, &converted)) {
			drop_armed_periods(&waiting->record);
			pull->left_out++;
		}
		if (waiting->key.binary_id)
			store_unite_record(pull->store, &waiting->key, &waiting->record);
		stored_record_clear(&waiting->record);
		watch_periods_clear(&waiting->old.periods);
		row_numbers_clear(&waiting->roster_keys);
	}
	vec_each(build, &pull->builds) {
		marks_normalize(&build->ran);
		if (build->ran.count)
			store_unite_record(pull->store,
					   &(struct evidence_key){ build->id, pull->origin_id, EVIDENCE_SAMPLES },
					   &(struct stored_record){ .version = 1, .marks = build->ran });
		marks_clear(&build->ran);
		free(build->identity);
	}
	vec_clear(&pull->records);
	vec_clear(&pull->builds);
	drop_parts(&pull->old_rosters);
	drop_parts(&pull->sites);
	drop_parts(&pull->rosters);
}

static void read_counts(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_count, row, reply) {
		const struct summed_series *last = pull->series.count ? vec_last(&pull->series) : NULL;
		const int64_t id = binary_at(pull, row.build, reply);

		reply->bad |= row.kind >= COUNT_KINDS || !isfinite(row.weight) || row.weight < 0 ||
			      (row.to_offset && !count_kind_has_pairs(row.kind));
		if (reply->bad || !row.total)
			continue;
		if (!last || last->binary_id != id || last->event_key != row.event_key ||
		    last->frequency_hz != row.frequency_hz || last->kind != row.kind)
			vec_push(&pull->series, { id, row.event_key, row.frequency_hz, row.kind });
		vec_push(&vec_last(&pull->series)->counts, { .from = row.from_offset,
							     .to = row.to_offset,
							     .count = row.total,
							     .mispredicts = row.mispredicts,
							     .weight = row.weight });
	}
}

static struct event *find_event(const struct pull *pull, uint64_t key)
{
	vec_each(event, &pull->events)
		if (event->key == key)
			return event;
	return NULL;
}

static void read_spans(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_span, row, reply) {
		reply->bad |= pull->events.count >= MAX_EVENTS;
		if (!find_event(pull, row.event_key))
			vec_push(&pull->events, { row.event_key, store_event(pull->store, row.event), row.start_ns });

		struct event *event = find_event(pull, row.event_key);
		event->start_ns = MIN(event->start_ns, row.start_ns);
		event->end_ns = MAX(event->end_ns, MAX(row.start_ns, row.end_ns));
		event->sampled_ms = MAX(event->sampled_ms, row.total_ms);
		vec_push(&pull->times, { binary_at(pull, row.build, reply), row.event_key, row.total_ms });
	}
}

static void read_times(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_time, row, reply) {
		struct event *event = find_event(pull, row.event_key);

		if (event)
			event->sampled_ms = MAX(event->sampled_ms, row.total_ms);
	}
}

static void read_tallies(struct pull *pull, struct cursor *reply)
{
	rows_each(pulled_tally, row, reply) {
		struct event *event = find_event(pull, row.event_key);

		if (event) {
			vec_push(&event->tally_names, xstrdup(row.name));
			vec_push(&event->tally_counts, row.total);
		}
	}
}

/*
 * The binaries' times are laid end to end around the time of all of them. A report on one binary then rests on its own
 * seconds, and a report on all of them on seconds that are counted once.
 */
static struct spans place_time(struct event *event, uint64_t sampled_ms)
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

DEFINE_COMPARE_2(compare_times, struct sampled_time, binary_id, event_key)

/* A binary's time is written with its first series, and an event's tallies with the event's first series. */
static void write_series(struct pull *pull, struct summed_series *series)
{
	const struct sampled_time key = { series->binary_id, series->event_key };
	struct event *event = find_event(pull, series->event_key);
	struct sampled_time *time =
		event ? bsearch(&key, pull->times.items, pull->times.count, sizeof(key), compare_times) : NULL;

	/* The days were dropped on the server in the meantime. */
	if (!time)
		return;

	struct summed_window window = { pull->origin_id, event->id, event->start_ns, event->end_ns,
					series->frequency_hz };
	CLEANUP(spans_clear) struct spans spans = place_time(event, time->sampled_ms);
	time->sampled_ms = 0;
	store_add_summed_counts(pull->store, &window, series->binary_id, series->kind, &series->counts, &spans);
	for (size_t i = 0; i < event->tally_counts.count; i++)
		store_add_summed_tally(pull->store, &window, event->tally_names.items[i], event->tally_counts.items[i]);
	event->tally_counts.count = 0;
}

/* Writes what is left, and frees everything. */
static void finish(struct pull *pull)
{
	end_batch(pull);
	vec_sort(&pull->times, compare_times);
	vec_each(series, &pull->series) {
		write_series(pull, series);
		counts_clear(&series->counts);
	}
	vec_each(event, &pull->events) {
		strings_clear(&event->tally_names);
		row_numbers_clear(&event->tally_counts);
	}
	vec_clear(&pull->series);
	vec_clear(&pull->times);
	vec_clear(&pull->events);
}

static const struct {
	const char *subject;
	void (*read)(struct pull *pull, struct cursor *reply);
} readers[PULLED_REPLIES] = {
	[PULLED_BUILDS] = { "builds", read_builds },
	[PULLED_BINARIES] = { "binaries", read_binaries },
	[PULLED_PATHS] = { "paths", read_paths },
	[PULLED_SURVEYS] = { "surveys", read_surveys },
	[PULLED_OLD_RECORDS] = { "watches", read_old_records },
	[PULLED_OLD_ROSTERS] = { "rosters", read_old_rosters },
	[PULLED_RUNS] = { "watches", read_runs },
	[PULLED_SITES] = { "tables of sites", read_sites },
	[PULLED_ROSTERS] = { "rosters", read_rosters },
	[PULLED_LOSSES] = { "notes of lost evidence", read_losses },
	[PULLED_MARKS] = { "functions that ran", read_marks },
	[PULLED_WITHDRAWALS] = { "withdrawn watches", read_withdrawals },
	[PULLED_COUNTS] = { "counts", read_counts },
	[PULLED_SPANS] = { "sampled times", read_spans },
	[PULLED_TIMES] = { "sampled times", read_times },
	[PULLED_TALLIES] = { "losses", read_tallies },
};

int pull_read_replies(struct store *store, struct cursor replies, size_t *left_out, struct error *err)
{
	struct pull pull = { store, store_begin_sum(store) };
	int r = 0;

	while (r == 0 && replies.left) {
		const uint8_t kind = cursor_u8(&replies);
		const uint64_t size = cursor_u64(&replies);
		struct cursor reply = cursor_over(cursor_take(&replies, size, 1), size);

		if (replies.bad || kind >= PULLED_REPLIES) {
			r = error_set(err, -EPROTO, "profctl and profd-worker differ; is profd installed whole?");
			break;
		}
		if (kind == PULLED_BUILDS)
			end_batch(&pull);
		readers[kind].read(&pull, &reply);
		if (reply.bad)
			r = error_set(err, -EPROTO,
				      "the server's %s are cut short, malformed, or of a binary that it does not "
				      "describe; try again; only `profctl push` may write to its tables, and "
				      "--binary can leave one out",
				      readers[kind].subject);
	}
	finish(&pull);
	*left_out = pull.left_out;
	return r;
}

static int convert(struct query *query, int fd, json_t *result, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes replies = { 0 };
	CLEANUP(store_freep) struct store *store = NULL;
	int r = pread_file(fd, PULLED_MAX_BYTES, &replies);

	if (r < 0 || ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, r < 0 ? r : -errno, "cannot take over the server's replies: %m");
	if (store_new_staging(&store, err) < 0)
		return err->code;
	store_begin(store, STORE_WRITE);

	size_t left_out;
	r = pull_read_replies(store, cursor_over(replies.items, replies.count), &left_out, err);
	if (left_out)
		query_warn(query,
			   "the server lacks what %zu of the watches had armed, so their time is left out; push again "
			   "with --resend",
			   left_out);

	const struct store_contents contents = store_describe_sum(store);
	json_put(result, "binaries", json_integer(contents.binaries));
	json_put(result, "hosts", json_integer(contents.hosts));
	json_put(result, "samples", json_integer(contents.samples));
	if (store_end(store, r < 0 ? NULL : err) < 0 || r < 0)
		return err->code;
	return store_save_staging(store, fd, err);
}

/* With a database, says whether a pull may replace it. With a descriptor, replaces the replies in it by a database. */
int run_pull(struct query *query, json_t *result, struct error *err)
{
	if (query->store)
		json_put(result, "replaceable", json_boolean(store_is_only_summed(query->store)));
	return query->files.count ? convert(query, query->files.items[0], result, err) : 0;
}
