/*
 * In ClickHouse an alias hides the column of its name all over the statement, so no alias here has a column's name.
 * Strings are turned into numbers before an ARRAY JOIN, which would copy them for each element.
 */
#include "client/fleet/pull_sql.h"

#include <inttypes.h>

#include "client/fleet/clickhouse.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

#define MIN_ID_DIGITS 6
#define LAST_DAY 49000 /* of a Date, in old releases */
#define FILE_NAME "arrayElement(splitByChar('/', path), -1)"
#define STEM "replaceRegexpOne(" FILE_NAME ", '[0-9._v-]+$', '')" /* without a version */

/* sum() wraps. The worker cuts whatever is below this bound to the largest count. */
#define SATURATED(column) "if(sum(toFloat64(" column ")) > 1.5e19, toUInt64(9223372036854775807), sum(" column "))"

PRINTF(2, 3) static void add_condition(char **conditions, const char *format, ...)
{
	CLEANUP(freep) char *condition = NULL;
	va_list arguments;

	va_start(arguments, format);
	condition = xvasprintf(format, arguments);
	va_end(arguments);
	text_append(conditions, "%s(%s)", *conditions ? " AND " : "", condition);
}

/* NULL if the selector lacks it. */
static char *quoted(const json_t *selector, const char *name)
{
	return json_object_get(selector, name) ? clickhouse_quote(json_get_text(selector, name)) : NULL;
}

static int choose_time(struct fleet_choice *choice, const json_t *selector, struct error *err)
{
	const char *since = json_get_text(selector, "since"), *until = json_get_text(selector, "until");
	int64_t since_ns = 0, until_ns = INT64_MAX;

	if (!*since && !*until)
		return 0;
	if ((*since && parse_time(since, 0, &since_ns, err) < 0) ||
	    (*until && parse_time(until, 0, &until_ns, err) < 0))
		return err->code;
	if (since_ns >= until_ns)
		return error_set(err, -EUSAGE, "--since (%s) must be earlier than --until (%s)",
				 format_time(since_ns).text, format_time(until_ns).text);

	/* Counts that are dated in the future are not recent. Evidence is never left out for that. */
	const int64_t now_ns = clock_wall_ns();
	const int64_t last_ns = *until || since_ns > now_ns ? until_ns : now_ns + CLOCK_SKEW_NS;

	/* The day spares the server old partitions. A recording may reach into the day after its own. */
	add_condition(&choice->counts, "day >= toDate('%.10s') AND last_ns > %" PRId64 " AND first_ns < %" PRId64,
		      format_time(MIN(MAX(since_ns - NS_PER_DAY, 0), LAST_DAY * NS_PER_DAY)).text, since_ns, last_ns);
	/* A record of samples outlives its counts, and knows only when it was last added to. */
	add_condition(&choice->periods,
		      "arrayExists((s, e) -> e > %" PRId64 " AND s < %" PRId64 ", period_start_ns, period_end_ns)",
		      since_ns, until_ns);
	add_condition(&choice->watched, "(source = 0 AND time_ns > %" PRId64 " AND time_ns <= %" PRId64 ") OR %s",
		      since_ns, until_ns, choice->periods);
	return 0;
}

static void choose_processes(struct fleet_choice *choice, const json_t *selector)
{
	CLEANUP(freep) char *comm = quoted(selector, "comm"), *unit = quoted(selector, "unit");
	json_auto_t *cgroups = json_get_list(selector, "cgroup");
	CLEANUP(freep) char *in_any = NULL;

	if (comm)
		add_condition(&choice->chunks, "c_comm = %s", comm);
	if (unit)
		add_condition(&choice->chunks,
			      "c_unit = %s OR c_unit = concat(%s, '.service') OR c_unit = concat(%s, '.scope')", unit,
			      unit, unit);
	for (size_t i = 0; i < json_array_size(cgroups); i++) {
		CLEANUP(freep) char *cgroup = xstrdup(json_string_value(json_array_get(cgroups, i)));

		for (size_t length = strlen(cgroup); length && cgroup[length - 1] == '/';)
			cgroup[--length] = '\0';

		CLEANUP(freep) char *parent = clickhouse_quote(cgroup);
		text_append(&in_any, "%sposition(concat(c_cgroup, '/'), concat(%s, '/')) = 1", i ? " OR " : "", parent);
	}
	if (in_any)
		add_condition(&choice->chunks, "c_cgroup != '' AND (%s)", in_any);
	if (choice->chunks)
		add_condition(&choice->counts,
			      "arrayExists((c_comm, c_unit, c_cgroup) -> %s, chunk_comm, chunk_unit, chunk_cgroup)",
			      choice->chunks);
}

/* A condition on `identity`. A path stands for its file name, since each release may have a directory of its own. */
static char *match_binary(const char *name)
{
	CLEANUP(freep) char *whole = clickhouse_quote(name), *file = clickhouse_quote(text_basename(name));

	return xasprintf("identity IN (SELECT identity FROM " TABLE_BINARIES " WHERE identity = %s OR (build_id != ''"
			 " AND build_id = lower(%s)) OR (%d AND (position(build_id, lower(%s)) = 1"
			 " OR position(code_hash, lower(%s)) = 1))"
			 " UNION ALL SELECT identity FROM " TABLE_PATHS " WHERE " FILE_NAME " = %s"
			 " OR path = concat('[', %s, ']') OR position(path, concat('/', %s, '.so')) > 0)",
			 whole, whole, strlen(name) >= MIN_ID_DIGITS, whole, whole, file, whole, whole);
}

static void choose_seeds(struct fleet_choice *choice, const json_t *selector)
{
	if (json_object_get(selector, "binary"))
		choice->seeds = match_binary(json_get_text(selector, "binary"));
	if (choice->chunks)
		add_condition(&choice->seeds, "identity IN (SELECT identity FROM " TABLE_COUNTS " WHERE %s)",
			      choice->counts);
}

/* deadcode follows functions through the builds of a program: with one left out, live code could look dead. */
static char *match_family(const char *seeds, unsigned hops)
{
	char *family = xstrdup(seeds);

	for (unsigned hop = 0; hop <= hops; hop++) {
		CLEANUP(freep) char *nearer = family;

		family = xasprintf("identity IN (SELECT identity FROM " TABLE_PATHS " WHERE " STEM " IN (SELECT " STEM
				   " FROM " TABLE_PATHS " WHERE %s))",
				   nearer);
	}
	return family;
}

int fleet_choice_init(struct fleet_choice *choice, const json_t *selector, struct error *err)
{
	CLEANUP(freep) char *host = quoted(selector, "host"), *event = quoted(selector, "event");

	*choice = (struct fleet_choice){ .counts = xstrdup("1"), .evidence = xstrdup("1"), .watched = xstrdup("1") };
	if (choose_time(choice, selector, err) < 0)
		return err->code;
	if (event)
		add_condition(&choice->counts, "event = %s", event);
	if (host) {
		/* The origin is in the key of the table, so this is faster than the host itself. */
		add_condition(&choice->counts,
			      "origin IN (SELECT origin FROM " TABLE_COUNTS " WHERE host_id = %s OR host_name = %s)",
			      host, host);
		/* The host is taken under all its names, so that a rename hides none of its hits. */
		add_condition(&choice->evidence,
			      "origin IN (SELECT origin FROM " TABLE_EVIDENCE
			      " WHERE host_id IN (SELECT host_id FROM " TABLE_EVIDENCE
			      " WHERE host_id = %s OR host_name = %s))",
			      host, host);
	}
	choose_processes(choice, selector);
	choose_seeds(choice, selector);
	return 0;
}

void fleet_choice_clear(struct fleet_choice *choice)
{
	free(choice->seeds);
	free(choice->periods);
	free(choice->counts);
	free(choice->evidence);
	free(choice->watched);
	free(choice->chunks);
	*choice = (struct fleet_choice){ 0 };
}

/* The statements have these in braces. A value is never searched for more of them. */
struct blank {
	const char *name, *value;
};

/* Of a row of evidence. The rows of one watch of release 0.1.0 share the time at which it began. */
#define RUN_KEY "cityHash64(identity, origin, toInt64(if(source = 1, time_ns, greatest(run, 0))))"
/* Of a row of the other tables. */
#define KEY "cityHash64(identity, origin, run)"
/* It is also the version of the row's record. */
#define LAST_ACTIVE "arrayReduce('max', arrayPushBack(period_end_ns, time_ns))"

/* clang-format off */
/* For the keys in a table: `noted`, its version of them, and `held`, that of their rows of evidence. */
#define VERSIONS_OF(table) \
	"SELECT " KEY " AS k, toInt64(version) AS noted, toInt64(0) AS held FROM " table \
	" UNION ALL SELECT " RUN_KEY " AS k, toInt64(0) AS noted, " LAST_ACTIVE " AS held FROM " TABLE_EVIDENCE \
	" WHERE identity IN (SELECT identity FROM " table ") AND k IN (SELECT " KEY " FROM " table ")"

#define NOT_WITHDRAWN \
	RUN_KEY " NOT IN (SELECT k FROM (" VERSIONS_OF(TABLE_WITHDRAWALS) ") GROUP BY k HAVING max(noted) >= max(held))"
/* clang-format on */

/* The rows of evidence in the chosen time. A watch that goes on has a later time there than its periods have. */
static char *match_watched(const struct fleet_choice *choice)
{
	if (!choice->periods || !choice->has_runs)
		return xstrdup(choice->watched);
	return xasprintf("(%s OR " RUN_KEY " IN (SELECT " KEY " FROM " TABLE_RUNS " WHERE %s))", choice->watched,
			 choice->periods);
}

/* The builds outside the chosen time that belong to the program of one within it. */
static char *match_earlier(const struct fleet_choice *choice, const char *family, const char *watched)
{
	if (!choice->periods)
		return xstrdup("0");

	CLEANUP(freep)
	char *active = xasprintf("identity IN (SELECT identity FROM " TABLE_COUNTS " WHERE %s AND %s UNION ALL"
				 " SELECT identity FROM " TABLE_EVIDENCE " WHERE %s AND %s AND %s)",
				 family, choice->counts, family, choice->evidence, watched);
	return match_family(active, choice->hops);
}

static char *quote_all(const struct strings *texts)
{
	struct bytes list = { 0 };

	vec_each(text, texts) {
		CLEANUP(freep) char *literal = clickhouse_quote(*text);

		bytes_append(&list, ",", list.count > 0);
		bytes_append(&list, literal, strlen(literal));
	}
	bytes_append(&list, "", 1);
	return (char *)list.items;
}

char *fleet_fill_in(const struct question *question, const struct fleet_choice *choice, const struct strings *batch)
{
	const char *statement = question->statement;
	CLEANUP(freep) char *identities = batch ? quote_all(batch) : NULL;
	CLEANUP(freep) char *family = choice->seeds ? match_family(choice->seeds, choice->hops) : xstrdup("1");
	CLEANUP(freep) char *watched = match_watched(choice), *earlier = match_earlier(choice, family, watched);
	const struct blank blanks[] = {
		{ "{family}", family },
		{ "{earlier}", earlier },
		{ "{counts}", choice->counts },
		{ "{evidence}", choice->evidence },
		{ "{watched}", watched },
		{ "{standing}", choice->has_runs ? NOT_WITHDRAWN : "1" },
		{ "{chunks}", choice->chunks ?: "1" },
		{ "{batch}", identities },
		/* A block has 65,536 rows unless told otherwise, and an ARRAY JOIN makes thousands of each. */
		{ "{small_blocks}", choice->no_settings ? "" : " SETTINGS max_block_size = 32" },
		/* The server drops a constant from a GROUP BY, and is twice as fast with one key as with two. */
		{ "{build}", batch && batch->count == 1 ? "toUInt16(1)" : "place" },
	};
	struct bytes text = { 0 };

	while (*statement) {
		const struct blank *blank = blanks;

		while (blank < blanks + ARRAY_SIZE(blanks) && !starts_with(statement, blank->name))
			blank++;
		if (blank == blanks + ARRAY_SIZE(blanks)) {
			bytes_append(&text, statement++, 1);
		} else {
			bytes_append(&text, blank->value, strlen(blank->value));
			statement += strlen(blank->name);
		}
	}
	bytes_append(&text, "", 1);
	return (char *)text.items;
}

#define PLACE "toUInt16(indexOf([{batch}], identity))"
#define BUILD PLACE " AS build"
#define IN_BATCH " WHERE identity IN ({batch})"
#define BATCH_EVIDENCE " FROM " TABLE_EVIDENCE " FINAL" IN_BATCH " AND {evidence}"
#define BATCH_COUNTS " FROM " TABLE_COUNTS " FINAL" IN_BATCH " AND {counts}"
#define ALL_COUNTS " FROM " TABLE_COUNTS " FINAL WHERE {family} AND {counts}"
#define WATCHED_EVIDENCE " FROM " TABLE_EVIDENCE " FINAL WHERE {family} AND {evidence} AND {watched}"
#define EVENT_KEY "cityHash64(event) AS event_key"
#define BATCH_RUNS " FROM " TABLE_RUNS " FINAL" IN_BATCH " AND {evidence}"

/* clang-format off */
#define SUM_OF_MARKS(sources, samples) \
	"SELECT {build} AS build, vaddr, groupBitOr(m_kinds) AS kinds, min(m_first) AS first_ms, max(m_last) AS last_ms, " \
	SATURATED("m_samples * counted") " AS samples" \
	" FROM (SELECT " PLACE " AS place, " samples " AS counted, mark_vaddr, mark_kinds, mark_first_ms, mark_last_ms," \
	" mark_samples" BATCH_EVIDENCE " AND " sources " AND {standing}) ARRAY JOIN mark_vaddr AS vaddr," \
	" mark_kinds AS m_kinds, mark_first_ms AS m_first, mark_last_ms AS m_last, mark_samples AS m_samples" \
	" GROUP BY build, vaddr{small_blocks}"

/* A record that was pushed before its host's upgrade and again after it has its samples counted once. */
#define NOT_PUSHED_AGAIN \
	"(run != 0 OR cityHash64(identity, origin) NOT IN (SELECT cityHash64(identity, origin) FROM " TABLE_EVIDENCE \
	IN_BATCH " AND source = 0 AND run = -1))"

#define HEAD \
	"SELECT " BUILD ", source, origin, origin_kind, host_id, host_name, time_ns, version, period_start_ns," \
	" period_end_ns, period_state, period_loaded_ns, period_starts, period_elders, copies"

#define EARLIEST(column) "toUInt64(arrayReduce('min', " column "))"

#define USED_ROSTERS \
	" FROM " TABLE_ROSTERS " FINAL WHERE hash IN (SELECT arrayJoin(arrayDistinct(period_roster)) FROM " TABLE_RUNS \
	IN_BATCH " AND {evidence})"

const struct question pull_questions[PULLED_REPLIES] = {
	[PULLED_BUILDS] = { pulled_build_columns,
	"SELECT identity, count() AS row_count FROM (SELECT identity, last_ns AS active_ns" ALL_COUNTS
	" UNION ALL SELECT identity, " LAST_ACTIVE " AS active_ns" WATCHED_EVIDENCE
	" UNION ALL SELECT DISTINCT identity, toInt64(0) AS active_ns FROM " TABLE_EVIDENCE " WHERE {evidence} AND {earlier})"
	" GROUP BY identity ORDER BY max(active_ns), identity" },

	[PULLED_BINARIES] = { pulled_binary_columns,
	"SELECT " BUILD ", kind, build_id, code_hash, path, names, owner_uid, layout"
	" FROM " TABLE_BINARIES " FINAL" IN_BATCH " ORDER BY build" },

	[PULLED_PATHS] = { pulled_path_columns,
	"SELECT DISTINCT " BUILD ", path FROM " TABLE_PATHS IN_BATCH " ORDER BY build, path" },

	[PULLED_SURVEYS] = { pulled_survey_columns,
	"SELECT " BUILD ", owner_uid, survey FROM " TABLE_SURVEYS " FINAL" IN_BATCH },

	/*
	 * Each row of a watch of release 0.1.0 has all its periods so far. Only its samples need their marks read.
	 * Without FINAL, the server skips the marks of the other rows.
	 */
	[PULLED_OLD_RECORDS] = { pulled_old_record_columns,
	HEAD ", roster, armed, greatest(run, 0) AS sample_run, toUInt64(0) AS first_ms, toUInt64(0) AS by_ms"
	BATCH_EVIDENCE " AND (source != 0 OR (run != 0 AND roster = '')) AND {standing}"
	" ORDER BY " LAST_ACTIVE " DESC, version DESC, run DESC LIMIT 1 BY build, source, origin, if(source = 1, time_ns, run)"
	" UNION ALL " HEAD ", roster, armed, run AS sample_run, " EARLIEST("mark_first_ms") " AS first_ms, "
	EARLIEST("mark_last_ms") " AS by_ms FROM " TABLE_EVIDENCE " PREWHERE source = 0 AND run = 0" IN_BATCH
	" AND {evidence} AND {standing} ORDER BY version DESC LIMIT 1 BY build, origin" },

	[PULLED_OLD_ROSTERS] = { fleet_old_roster_columns,
	"SELECT hash, marks FROM " TABLE_OLD_ROSTERS " FINAL"
	" WHERE hash IN (SELECT roster FROM " TABLE_EVIDENCE IN_BATCH " AND source != 0 AND {evidence})" },

	[PULLED_RUNS] = { pulled_run_columns,
	HEAD ", run, period_position, period_version, period_roster, lost_probes" BATCH_RUNS },

	[PULLED_SITES] = { fleet_site_table_columns,
	"SELECT hash, sites FROM " TABLE_SITES " FINAL WHERE hash IN (SELECT sites_hash" USED_ROSTERS ")" },

	[PULLED_ROSTERS] = { fleet_roster_columns,
	"SELECT hash, sites_hash, armed, refused" USED_ROSTERS },

	/* Those of which the server does not have the record. */
	[PULLED_LOSSES] = { pulled_loss_columns,
	"SELECT stem, identity, origin, origin_kind, host_id, host_name, lost_ns FROM " TABLE_LOSSES " FINAL"
	" WHERE stem IN (SELECT " STEM " FROM " TABLE_PATHS IN_BATCH ") AND {evidence}"
	" AND " KEY " IN (SELECT k FROM (" VERSIONS_OF(TABLE_LOSSES) ") GROUP BY k HAVING max(noted) > max(held))" },

	/* Release 0.1.0 has its probes under a source of their own, and they count no samples. */
	[PULLED_MARKS] = { pulled_mark_columns,
	SUM_OF_MARKS("source = 1", "toUInt8(0)") " UNION ALL " SUM_OF_MARKS("source != 1", NOT_PUSHED_AGAIN) },

	[PULLED_WITHDRAWALS] = { pulled_withdrawal_columns,
	"SELECT " BUILD ", source, origin, run, version FROM " TABLE_WITHDRAWALS " FINAL" IN_BATCH " AND source != 0" },

	[PULLED_COUNTS] = { pulled_count_columns,
	"SELECT build, event_key, frequency_hz, kind, from_offset, to_offset, " SATURATED("e_count") " AS total, "
	SATURATED("e_missed") " AS mispredicts, sum(e_count * c_mean) AS weight"
	" FROM (SELECT build, event_key, toUInt32(c_hz) AS frequency_hz, kind,"
	" c_period / greatest(c_total, 1) AS c_mean, c_from, c_to, c_count, c_missed"
	" FROM (SELECT " BUILD ", " EVENT_KEY ", chunk_kind, chunk_frequency_hz, chunk_comm, chunk_unit, chunk_cgroup,"
	" chunk_total, chunk_period, entry_from, entry_to, entry_count, entry_mispredicts" BATCH_COUNTS ")"
	" ARRAY JOIN chunk_kind AS kind, chunk_frequency_hz AS c_hz, chunk_comm AS c_comm, chunk_unit AS c_unit,"
	" chunk_cgroup AS c_cgroup, chunk_total AS c_total, chunk_period AS c_period, entry_from AS c_from,"
	" entry_to AS c_to, entry_count AS c_count, entry_mispredicts AS c_missed WHERE {chunks})"
	" ARRAY JOIN c_from AS from_offset, c_to AS to_offset, c_count AS e_count, c_missed AS e_missed"
	" GROUP BY build, event_key, frequency_hz, kind, from_offset, to_offset"
	" ORDER BY build, event_key, frequency_hz, kind{small_blocks}" },

	[PULLED_SPANS] = { pulled_span_columns,
	"SELECT " BUILD ", " EVENT_KEY ", event, min(first_ns) AS start_ns, max(last_ns) AS end_ns, "
	SATURATED("sampled_ms") " AS total_ms" BATCH_COUNTS " GROUP BY build, event_key, event ORDER BY build, event" },

	/* The binaries of a host share its windows, so their times and losses overlap. */
	[PULLED_TIMES] = { pulled_time_columns,
	"SELECT " EVENT_KEY ", " SATURATED("most") " AS total_ms"
	" FROM (SELECT event, max(sampled_ms) AS most" ALL_COUNTS " GROUP BY event, day, origin) GROUP BY event_key" },

	[PULLED_TALLIES] = { pulled_tally_columns,
	"SELECT " EVENT_KEY ", name, " SATURATED("most") " AS total FROM (SELECT event, name, max(t_count) AS most"
	" FROM (SELECT event, day, origin, tally_name, tally_count" ALL_COUNTS ")"
	" ARRAY JOIN tally_name AS name, tally_count AS t_count GROUP BY event, day, origin, name)"
	" GROUP BY event_key, name" },
};

const struct question question_listing = { listed_build_columns,
	"SELECT identity, max(l_path) AS last_path, max(l_id) AS id, uniqExactIf(l_host, l_ns >= 0) AS hosts,"
	" uniqExactIf(l_host, l_watches) AS watching_hosts, "
	SATURATED("l_samples") " AS samples, max(l_ns) AS active_ns FROM ("
	"SELECT identity, '' AS l_path, '' AS l_id, host_id AS l_host, 0 AS l_watches, last_ns AS l_ns,"
	" arraySum(arrayFilter((n, k, c_comm, c_unit, c_cgroup) -> k = 0 AND {chunks}, chunk_total, chunk_kind,"
	" chunk_comm, chunk_unit, chunk_cgroup)) AS l_samples" ALL_COUNTS
	" UNION ALL SELECT identity, '' AS l_path, '' AS l_id, host_id AS l_host, "
	"(source != 0 OR roster != '') AS l_watches, "
	LAST_ACTIVE " AS l_ns, toUInt64(0) AS l_samples" WATCHED_EVIDENCE
	" UNION ALL SELECT identity, path AS l_path, build_id AS l_id, '' AS l_host, 0 AS l_watches,"
	" toInt64(-1) AS l_ns, toUInt64(0) AS l_samples FROM " TABLE_BINARIES " FINAL WHERE {family})"
	" GROUP BY identity HAVING active_ns >= 0 ORDER BY samples DESC, identity" };

#define RECORD_KEY "cityHash64(identity, origin, if(run = 0, -1, run)) AS record"

const struct question question_lost_hits = { lost_hits_columns,
	"SELECT cityHash64(record, max(watched)) AS version_key, any(host_name) AS host FROM (SELECT " RECORD_KEY
	", version AS watched, toUInt64(0) AS held, host_name FROM " TABLE_RUNS IN_BATCH " AND {evidence}"
	" UNION ALL SELECT " RECORD_KEY ", toUInt64(0) AS watched, version AS held, host_name FROM " TABLE_EVIDENCE
	IN_BATCH " AND source = 0) GROUP BY record HAVING max(watched) > max(held) ORDER BY version_key LIMIT 1000" };

const struct question question_has_runs = { (const struct row_column[]){ { "source" }, { 0 } },
	"SELECT source FROM " TABLE_RUNS " WHERE identity = '' AND identity != ''" };
/* clang-format on */
