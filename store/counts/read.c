#include "store/counts/read.h"

#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "common/model/tally.h"
#include "common/model/traits.h"
#include "store/catalog.h"
#include "store/counts/chunk_sum.h"
#include "store/counts/window_uses.h"
#include "store/evidence/sql.h"

/*
 * Opens "SELECT <columns> FROM <the chunks under the filter> <rest>". The chunk is c, its partition u and its window w.
 * The text varies with the filter so that SQLite can use an index.
 */
static sqlite3_stmt *open_of_kinds(struct store *store, const struct store_filter *filter, const char *kinds,
				   const char *columns, const char *rest)
{
	bool by_label = filter->unit || filter->cgroup || filter->comm || filter->executable;
	CLEANUP(freep)
	char *text = xasprintf(
		"SELECT %s FROM %s CROSS JOIN time_window w ON w.id = c.window_id"
		" WHERE %s AND (?1 IS NULL OR u.event_id = ?1) AND (?7 IS NULL OR (w.end_ns > ?7 AND u.day >= ?9))"
		" AND (?8 IS NULL OR w.start_ns < ?8) %s %s %s %s %s %s",
		columns,
		filter_selects_processes(filter) && !filter->binary_id
			? "chunk c CROSS JOIN merge_unit u ON u.id = c.unit_id"
			: "merge_unit u CROSS JOIN chunk c ON u.id = c.unit_id",
		kinds, filter->binary_id ? "AND u.binary_id = ?2" : "",
		filter->processes ? "AND c.process_id IN " SQL_IDS("?3") : "",
		filter->processes_too ? "AND +c.process_id IN " SQL_IDS("?11") : "",
		by_label ? "AND c.process_id IN (SELECT id FROM process WHERE (?6 IS NULL OR comm = ?6)"
			   " AND (?12 IS NULL OR executable = ?12)"
			   " AND (?4 IS NULL OR unit IN (?4, ?4 || '.service', ?4 || '.scope'))"
			   " AND (?5 IS NULL OR instr(cgroup || '/', rtrim(?5, '/') || '/') = 1))"
			 : "",
		filter->host ? "AND u.origin_id IN (SELECT id FROM origin WHERE ?10 IN (host_id, host_name))" : "",
		rest);

	/* A recording is one window, which may reach into the days after its own. */
	return sql_open(store, text, sql_id(filter->event_id), sql_id(filter->binary_id), sql_ids(filter->processes),
			sql_text(filter->unit), sql_text(filter->cgroup), sql_text(filter->comm),
			sql_id(filter->since_ns), sql_id(filter->until_ns ?: filter->future_ns),
			sql_int(filter->since_ns / NS_PER_DAY - 1), sql_text(filter->host),
			sql_ids(filter->processes_too), sql_text(filter->executable));
}

static sqlite3_stmt *open_chunks(struct store *store, const struct store_filter *filter, const char *columns,
				 const char *rest)
{
	return open_of_kinds(store, filter, SQL_IS_COUNTS("c.kind"), columns, rest);
}

/*
 * Whether a chunk's period is unknown. That is stored as 1, which is also a true period of events such as page faults.
 * It is not for a clock, for text whose traits lack the periods, or for BOLT's text, which has no traits and no times.
 */
#define PERIOD_IS_UNKNOWN                                                                                              \
	"CASE WHEN c.period != c.total THEN 0"                                                                         \
	" WHEN (SELECT name GLOB 'cpu-clock*' OR name GLOB 'task-clock*' FROM event WHERE id = u.event_id) THEN 1"     \
	" ELSE (SELECT kind = 'import' AND iif(instr(uuid, '-'), trim(substr(uuid, 74, 8), '0') = '',"                 \
	" w.end_ns = w.start_ns) FROM origin WHERE id = u.origin_id) END"
_Static_assert(1 + TRAITS_PREFIX_LENGTH + TRAIT_PERIODS * TRAIT_DIGITS == 74, "where the periods are in a UUID");

sqlite3_stmt *store_open_stack_chunks(struct store *store, const struct store_filter *filter)
{
	struct store_filter owned = *filter;

	owned.binary_id = store_find_binary(store, STACKS_IDENTITY) ?: -1;
	return open_of_kinds(store, &owned, "c.kind = " SQL_STACKS,
			     "u.id, c.id, c.total, c.period, " PERIOD_IS_UNKNOWN ", c.data",
			     "ORDER BY u.event_id, u.day, u.origin_id, u.line");
}

/* All that comes from branch records has one period, so that branches and ranges stay in step. */
static double assumed_period(const struct assumed_periods *assumed, enum count_kind kind)
{
	return (kind == COUNT_IP ? assumed->of_samples : assumed->of_branches) ?: 1;
}

void stored_binaries_clear(struct stored_binaries *binaries)
{
	vec_each(binary, binaries) {
		free(binary->path);
		free(binary->build_id);
		free(binary->identity);
	}
	vec_clear(binaries);
}

/* A row for each binary that is a selected process's program: its id, and the process that was sampled in it last. */
static sqlite3_stmt *open_last_processes(struct store *store, const struct store_filter *filter)
{
	CLEANUP(freep)
	char *columns = xasprintf("u.binary_id, c.process_id, max((SELECT printf('%%20d %%20d %%s',"
				  " w.end_ns * (w.start_ns < %" PRId64 "), started_ns, executable)"
				  " FROM process WHERE id = c.process_id))",
				  filter->until_ns ?: clock_wall_ns() + CLOCK_SKEW_NS);

	/* The bare column comes from the row of max(). */
	return open_chunks(store, filter, columns,
			   "AND u.binary_id = (SELECT executable_id FROM process WHERE id = c.process_id) GROUP BY 1");
}

char *store_read_run_path(struct store *store, const struct store_filter *filter, int64_t binary_id)
{
	struct store_filter one = *filter;
	int64_t process_id = 0;

	one.binary_id = binary_id;

	SQL_ROWS *last = open_last_processes(store, &one);
	sql_read(store, last, binary_id, process_id);
	return sql_get_text(
		store,
		sql_open(store,
			 "SELECT nullif(ifnull((SELECT executable FROM process WHERE id = ?2),"
			 " (SELECT iif(count(*) = 1, max(path), NULL) FROM binary_path WHERE binary_id = ?1)), '')",
			 sql_int(binary_id), sql_id(process_id)));
}

/*
 * The start of the build-id is enough unless another file has it too, as BOLT's output does: BOLT changes only the last
 * bit, and the same one in each round. The start of the code's hash then follows. An identity begins with the build-id,
 * so its index finds those others.
 */
static void label_build(struct store *store, struct stored_binary *binary)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT CASE WHEN build_id = '' THEN substr(code_hash, 1, 12)"
				 " WHEN kind != 'file' OR NOT EXISTS (SELECT 1 FROM binary o WHERE o.id != b.id"
				 " AND (o.identity BETWEEN head AND head || 'g'"
				 " OR o.identity BETWEEN 'recorded:' || head AND 'recorded:' || head || 'g')) THEN head"
				 " ELSE ifnull(head || ':' || nullif(substr(code_hash, 1, 8), ''), build_id) END"
				 " FROM (SELECT *, substr(build_id, 1, 12) AS head FROM binary WHERE id = ?1) b",
				 sql_int(binary->id));
	const char *label;

	if (sql_read(store, row, label))
		snprintf(binary->build, sizeof(binary->build), "%s", label ?: "");
}

static void describe_binary(struct store *store, int64_t process, bool is_selected, struct stored_binary *binary)
{
	/*
	 * One binary may have many paths, and goes by the one that the process ran. One of root's does so only if
	 * processes were selected, or any user could rename it by running a copy.
	 */
	SQL_ROWS *row =
		sql_open(store,
			 "SELECT b.kind, ifnull(iif(?3 OR NOT EXISTS (SELECT 1 FROM layout WHERE binary_id = b.id"
			 " AND owner_uid = 0), p.executable, NULL), b.path), b.build_id, b.identity,"
			 " EXISTS (SELECT 1 FROM layout WHERE binary_id = b.id), p.id IS NOT NULL,"
			 " b.added_ns FROM binary b"
			 " LEFT JOIN process p ON p.id = ?2 AND p.executable_id = b.id WHERE b.id = ?1",
			 sql_int(binary->id), sql_id(process), sql_int(is_selected));
	const char *kind = "", *path = "", *build_id = "", *identity = "";

	sql_read(store, row, kind, path, build_id, identity, binary->identified, binary->executable, binary->added_ns);
	if (binary_kind_named(kind) < BINARY_KINDS)
		binary->kind = binary_kind_named(kind);
	binary->path = xstrdup(path);
	binary->build_id = xstrdup(build_id);
	binary->identity = xstrdup(identity);
	label_build(store, binary);
}

/* The binaries are in the order of their ids. One is the executable if PIDs chose it, or if no other program ran. */
static void describe_binaries(struct store *store, const struct store_filter *filter, struct stored_binaries *binaries)
{
	SQL_ROWS *row = open_last_processes(store, filter);
	CLEANUP(freep) int64_t *processes = xcalloc(binaries->count + 1, sizeof(*processes));
	const int64_t main_id =
		sql_run(store, "SELECT executable_id FROM process WHERE id = ?1", sql_id(filter->process_id));
	const bool is_selected = filter_selects_processes(filter);
	size_t programs = 0;

	for (int64_t binary_id, process_id; sql_read(store, row, binary_id, process_id); programs++) {
		const size_t end = vec_upper_bound(binaries, id, binary_id);

		if (end && binaries->items[end - 1].id == binary_id)
			processes[end - 1] = process_id;
	}
	vec_each(binary, binaries) {
		describe_binary(store, binary->id == main_id ? filter->process_id : processes[binary - binaries->items],
				is_selected, binary);
		binary->executable &= filter->process_id ? binary->id == main_id : programs == 1;
	}
}

static int compare_weights(const void *left, const void *right)
{
	const struct stored_binary *a = left, *b = right;

	for (int kind = 0; kind < COUNT_KINDS; kind++)
		if (a->weights[kind] != b->weights[kind])
			return COMPARE(b->weights[kind], a->weights[kind]);
	return streq(a->path, b->path) ? strcmp(a->identity, b->identity) : strcmp(a->path, b->path);
}

/* Counts of one binary and kind whose period is unknown. */
struct unweighted {
	size_t binary;
	enum count_kind kind;
	uint64_t total;
};

DEFINE_VEC(unweighted_list, struct unweighted)

static void assume_periods(struct stored_binaries *binaries, const struct unweighted_list *unknown,
			   const struct count known[COUNT_KINDS])
{
	const struct count *samples = &known[COUNT_IP], *branches = &known[COUNT_BRANCH];
	struct assumed_periods *assumed = &binaries->assumed;

	assumed->of_samples = samples->count ? count_mean_period(samples) : 0;
	assumed->of_branches = branches->count ? count_mean_period(branches) : 0;
	vec_each(part, unknown) {
		binaries->items[part->binary].weights[part->kind] +=
			(double)part->total * assumed_period(assumed, part->kind);
		if (part->kind == COUNT_IP && samples->count)
			assumed->samples = count_add(assumed->samples, part->total);
	}
}

void store_read_binaries(struct store *store, const struct store_filter *filter, struct stored_binaries *ret)
{
	SQL_ROWS *row = open_chunks(store, filter,
				    "u.binary_id, c.kind, " PERIOD_IS_UNKNOWN ", count_sum(c.total), total(c.period)",
				    "GROUP BY 1, 2, 3 ORDER BY 1, 2, 3");
	struct count known[COUNT_KINDS] = { 0 };
	CLEANUP(unweighted_list_clear) struct unweighted_list unknown = { 0 };

	struct count sum = { 0 };
	int64_t id;
	uint64_t kind;
	bool period_is_unknown;

	*ret = (struct stored_binaries){ 0 };
	while (sql_read(store, row, id, kind, period_is_unknown, sum.count, sum.weight)) {
		if (kind >= COUNT_KINDS)
			continue;
		if (!ret->count || vec_last(ret)->id != id)
			vec_push(ret, { .id = id });
		vec_last(ret)->totals[kind] = count_add(vec_last(ret)->totals[kind], sum.count);
		if (period_is_unknown) {
			vec_push(&unknown, { ret->count - 1, (enum count_kind)kind, sum.count });
		} else {
			vec_last(ret)->weights[kind] += sum.weight;
			count_merge(&known[kind], &sum);
		}
	}
	assume_periods(ret, &unknown, known);
	describe_binaries(store, filter, ret);
	vec_sort(ret, compare_weights);
}

void store_read_binary(struct store *store, int64_t binary_id, struct stored_binaries *binaries)
{
	vec_push(binaries, { .id = binary_id });
	describe_binary(store, 0, false, vec_last(binaries));
}

void store_read_last_runs(struct store *store, const struct store_filter *filter, struct last_runs *runs)
{
	const int64_t future_ns = filter->until_ns ?: clock_wall_ns() + CLOCK_SKEW_NS;
	CLEANUP(freep)
	char *columns = xasprintf("u.binary_id, u.origin_id, max(iif(w.start_ns < %" PRId64 ", w.end_ns, 1)),"
				  " max(ifnull((SELECT started_ns FROM process WHERE id = c.process_id), w.start_ns) *"
				  " (w.start_ns < %" PRId64 ")),"
				  " max(u.binary_id IS (SELECT executable_id FROM process WHERE id = c.process_id))",
				  future_ns, future_ns);
	SQL_ROWS *row = open_chunks(store, filter, columns, "GROUP BY 1, 2 ORDER BY 1, 2");

	for (struct last_run run;
	     sql_read(store, row, run.binary_id, run.origin_id, run.sampled_ns, run.started_ns, run.is_program);)
		vec_push(runs, run);
}

struct stored_events store_read_events(struct store *store, const struct store_filter *filter)
{
	sqlite3_stmt *row = open_chunks(store, filter,
					"u.event_id, (SELECT name FROM event WHERE id = u.event_id), " SQL_TOTAL(
						SQL_IP) ", max(c.kind != " SQL_IP ")",
					"GROUP BY 1 ORDER BY 3 DESC, 2");

	return sql_collect(store, row, stored_events, id, name, samples, has_branches);
}

bool store_has_counts(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row = open_chunks(store, filter, "1", "LIMIT 1");

	return sql_next(store, row);
}

struct stored_processes store_read_processes(struct store *store, const struct store_filter *filter, uint64_t limit)
{
	SQL_ROWS *row = open_chunks(store, filter, "c.process_id, " SQL_TOTAL(SQL_IP),
				    "GROUP BY 1 ORDER BY 2 DESC, (SELECT printf('%20d %20d %20d %s', started_ns, pid, "
				    "start_ticks, uuid || variant)"
				    " FROM process p JOIN origin o ON o.id = p.origin_id WHERE p.id = c.process_id)");
	struct stored_processes processes = { 0 };
	struct stored_process p;

	for (int64_t id; processes.count < limit && sql_read(store, row, id, p.samples);) {
		SQL_ROWS *found =
			sql_open(store,
				 "SELECT nullif(pid, -1), comm, uid, cgroup, unit, executable, host_name, started_ns"
				 " FROM process p JOIN origin o ON o.id = p.origin_id WHERE p.id = ?1",
				 sql_int(id));
		SQL_ROWS *names = sql_open(
			store, "SELECT container_id, container, image, pod, namespace FROM process WHERE id = ?1",
			sql_int(id));

		if (sql_read_into(store, names, &processes.texts,
				  SQL_PLACES(p., container_id, container, image, pod, namespace)) &&
		    sql_read_into(store, found, &processes.texts,
				  SQL_PLACES(p., pid, comm, uid, cgroup, unit, executable, host, started_ns)))
			vec_push(&processes, p);
	}
	return processes;
}

static void read_tallies(struct store *store, sqlite3_stmt *statement, uint64_t tallies[TALLIES])
{
	SQL_ROWS *row = statement;
	const char *name;

	for (uint64_t count; sql_read(store, row, name, count);)
		for (enum tally tally = 0; tally < TALLIES; tally++)
			if (streq(name, tally_name(tally)))
				tallies[tally] = count;
}

struct sampled_period store_read_period(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row = open_chunks(
		store, filter,
		"w.id, w.start_ns, w.end_ns, w.frequency_hz, w.gap_ns, spans_ms(c.spans), " SQL_TOTAL(SQL_IP),
		"GROUP BY 1");
	int64_t since_ns = INT64_MAX, until_ns = 0, frequency_hz = -1;
	CLEANUP(row_ids_clear) struct row_ids windows = { 0 };
	int64_t id, start_ns, end_ns, rate;
	struct nullable spans_ms;
	double seconds = 0, paced_seconds = 0, gap_ns, samples;
	bool is_paced = true;

	while (sql_read(store, row, id, start_ns, end_ns, rate, gap_ns, spans_ms, samples)) {
		paced_seconds += samples / (double)MAX(rate, 1);
		is_paced &= rate > 0 || samples <= 0;
		since_ns = MIN(since_ns, start_ns);
		until_ns = MAX(until_ns, end_ns);
		seconds += spans_ms.known ? (double)spans_ms.value / 1e3
					  : ((double)end_ns - (double)start_ns - gap_ns) / 1e9;
		frequency_hz = frequency_hz < 0 || frequency_hz == rate ? rate : 0;
		vec_push(&windows, id);
	}

	struct sampled_period period = {
		.since_ns = until_ns ? since_ns - since_ns % NS_PER_SECOND : 0,
		.until_ns = until_ns - until_ns % NS_PER_SECOND,
		.is_dated = until_ns,
		.seconds = (double)(int64_t)(MIN(MAX(seconds, 0), 1e15) * 1e3 + 0.5) / 1e3,
		.frequency_hz = (uint64_t)MAX(frequency_hz, 0),
		.paced_seconds = is_paced ? paced_seconds : 0,
	};
	/* The kernel does not say whose samples it lost, so these are the windows' whole losses. */
	read_tallies(store,
		     sql_open(store,
			      "SELECT t.name, count_sum(t.count) FROM tally t JOIN merge_unit u ON u.id = t.unit_id"
			      " WHERE (?1 IS NULL OR u.event_id = ?1)"
			      " AND t.window_id IN " SQL_IDS("?2") " GROUP BY 1",
			      sql_id(filter->event_id), sql_ids(&windows)),
		     period.tallies);
	return period;
}

struct window_loads store_read_loads(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row =
		open_chunks(store, filter, "w.start_ns, w.end_ns, " PERIOD_IS_UNKNOWN ", total(c.period)",
			    "AND c.kind = " SQL_IP " AND w.start_ns > 0 AND w.start_ns < 9e18 GROUP BY w.id, 3");
	struct window_loads loads = { 0 };
	bool is_unknown;
	double weight;

	for (int64_t start_ns, end_ns; sql_read(store, row, start_ns, end_ns, is_unknown, weight);)
		vec_push(&loads, { start_ns, end_ns > start_ns ? end_ns - start_ns : 1,
				   is_unknown ? weight * assumed_period(&filter->assumed, COUNT_IP) : weight });
	return loads;
}

struct program_starts store_read_program_starts(struct store *store, const struct store_filter *filter)
{
	sqlite3_stmt *row = open_chunks(
		store, filter,
		"(SELECT host_name FROM origin WHERE id = u.origin_id),"
		" (SELECT executable FROM process WHERE id = c.process_id),"
		" (SELECT executable_id FROM process WHERE id = c.process_id) AS program,"
		" max(ifnull((SELECT started_ns FROM process WHERE id = c.process_id), 0), min(w.start_ns))",
		"GROUP BY c.process_id HAVING program IS NOT NULL"
		" ORDER BY 4, (SELECT started_ns FROM process WHERE id = c.process_id), c.process_id");

	return sql_collect(store, row, program_starts, host, path, binary_id, started_ns);
}

struct window_uses store_read_window_uses(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row = open_chunks(store, filter,
				    "w.origin_id, w.start_ns, w.end_ns, w.gap_ns,"
				    " min(ifnull((SELECT iif(pid = -1, w.start_ns, started_ns) FROM process"
				    " WHERE id = c.process_id), 0)),"
				    " ifnull((SELECT max(end_ns) FROM time_window WHERE +origin_id = w.origin_id"
				    " AND end_ns BETWEEN w.start_ns - 1000000000 AND w.start_ns AND id != w.id), 0),"
				    " ifnull(spans_ms(c.spans) / 1e3, (1.0 * w.end_ns - w.start_ns - w.gap_ns) / 1e9),"
				    " total(c.period)",
				    "AND c.kind = " SQL_IP " GROUP BY w.id ORDER BY 1, 2");
	struct window_uses loads = { 0 };

	for (struct window_use load; sql_read(store, row, load.origin_id, load.start_ns, load.end_ns, load.gap_ns,
					      load.started_ns, load.previous_end_ns, load.seconds, load.weight);)
		vec_push(&loads, load);
	return loads;
}

struct row_ids store_find_users_of_binary(struct store *store, const struct store_filter *filter)
{
	CLEANUP(freep)
	char *rest = xasprintf("AND %" PRId64 " IN (u.binary_id, (SELECT executable_id FROM process"
			       " WHERE id = c.process_id)) GROUP BY 1",
			       filter->binary_id);
	struct store_filter any_binary = *filter;
	struct row_ids ids = { 0 };

	any_binary.binary_id = 0;

	SQL_ROWS *row = open_chunks(store, &any_binary, "c.process_id", rest);
	for (int64_t id; sql_read(store, row, id);)
		vec_push(&ids, id);
	return ids;
}

struct range_cover store_read_range_cover(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row = open_chunks(store, filter,
				    "count_sum(c.total), max(1.0 * w.end_ns - w.start_ns - w.gap_ns, 1) / 1e9,"
				    " spans_ms(c.spans),"
				    " (SELECT total(count) FROM tally WHERE window_id = w.id AND name = 'bursts')",
				    "AND c.kind = " SQL_RANGE " GROUP BY w.id");
	struct range_cover cover = { 0 };
	struct nullable spans_ms;
	double whole, bursts;

	for (uint64_t ranges; sql_read(store, row, ranges, whole, spans_ms, bursts);) {
		const double seconds = spans_ms.known ? (double)spans_ms.value / 1e3 : whole;

		if (bursts > 0) {
			cover.in_bursts = count_add(cover.in_bursts, ranges);
			cover.bursts += bursts * (seconds / whole);
		} else {
			cover.throughout = count_add(cover.throughout, ranges);
			cover.throughout_seconds += seconds;
		}
	}
	return cover;
}

void store_refuse_queried_chunk(struct store *store, int64_t id)
{
	error_format(&store->failure, -EUCLEAN,
		     "database %s: chunk %" PRId64 " is damaged; --since and --until can leave its time out",
		     store->path, id);
}

void store_read_profile(struct store *store, const struct store_filter *filter, struct profile *ret)
{
	SQL_ROWS *row = open_chunks(store, filter, "c.kind, c.total, c.period, c.data, c.id, " PERIOD_IS_UNKNOWN, "");
	struct chunk_sum sums[COUNT_KINDS];
	struct cursor data;
	uint64_t kind, total;
	bool is_unknown;
	double period;

	for (kind = 0; kind < COUNT_KINDS; kind++)
		sums[kind] = (struct chunk_sum){ .kind = kind };
	for (int64_t id; sql_read(store, row, kind, total, period, data, id, is_unknown);) {
		if (kind >= COUNT_KINDS || !total)
			store_refuse_queried_chunk(store, id);
		else if (!filter->unwanted[kind])
			chunk_sum_add(&sums[kind], data,
				      is_unknown ? assumed_period(&filter->assumed, kind) : period / (double)total, id);
	}
	for (kind = 0; kind < COUNT_KINDS; kind++) {
		ret->kinds[kind] = chunk_sum_finish(&sums[kind]);
		if (sums[kind].damaged_id)
			store_refuse_queried_chunk(store, sums[kind].damaged_id);
	}
}

struct strings store_read_paths(struct store *store, int64_t binary_id)
{
	return sql_list_texts(store, "SELECT path FROM binary_path WHERE binary_id = ?1", sql_int(binary_id));
}

int store_layout_names(struct store *store, int64_t binary_id)
{
	return (int)sql_run(store, "SELECT names FROM layout WHERE binary_id = ?1", sql_int(binary_id));
}

void store_read_layout(struct store *store, int64_t binary_id, struct bytes *out)
{
	sql_get_blob(store, sql_open(store, "SELECT data FROM layout WHERE binary_id = ?1", sql_int(binary_id)), out);
}

struct store_totals store_read_totals(struct store *store)
{
	struct store_totals t = { .format = store->format };
	SQL_ROWS *samples = sql_open(store, "SELECT count_sum(samples), count_sum(iif(kind = 'file', samples, 0)),"
					    " count_sum(iif(kind = 'kernel', samples, 0)),"
					    " count_sum(iif(kind = 'anonymous', samples, 0)),"
					    " count_sum(iif(kind = 'unmapped', samples, 0))"
					    " FROM merge_unit u LEFT JOIN binary b ON b.id = u.binary_id");
	SQL_ROWS *database = sql_open(
		store, "SELECT (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size),"
		       " (SELECT count(*) FROM binary b WHERE EXISTS (SELECT 1 FROM merge_unit u"
		       " WHERE binary_id = b.id AND " SQL_HAS_COUNTS ")),"
		       " (SELECT count(*) FROM (SELECT DISTINCT pid, start_ticks, boot_id, origin_id FROM process)),"
		       " min(start_ns), max(end_ns) FROM time_window WHERE end_ns > 0");

	sql_read(store, samples, t.samples, t.samples_in[BINARY_FILE], t.samples_in[BINARY_KERNEL],
		 t.samples_in[BINARY_ANONYMOUS], t.samples_in[BINARY_UNMAPPED]);
	sql_read(store, database, t.bytes, t.binaries, t.processes, t.since_ns, t.until_ns);
	read_tallies(store, sql_open(store, "SELECT name, count_sum(count) FROM tally GROUP BY 1"), t.tallies);
	return t;
}

struct stored_events store_list_events(struct store *store)
{
	sqlite3_stmt *row = sql_open(store, "SELECT e.name, count_sum(samples),"
					    " max(EXISTS (SELECT 1 FROM chunk WHERE id = (SELECT max(id) FROM chunk"
					    " WHERE unit_id = u.id AND " SQL_IS_COUNTS(
						    "kind") ") AND kind != " SQL_IP "))"
							    " FROM merge_unit u JOIN event e ON e.id = u.event_id"
							    " GROUP BY 1 ORDER BY 2 DESC, 1");

	return sql_collect(store, row, stored_events, name, samples, has_branches);
}

struct stored_hosts store_read_hosts(struct store *store)
{
	sqlite3_stmt *row = sql_open(
		store,
		"WITH fact (origin_id, binary_id, samples, watched, start_ns, end_ns) AS ("
		"SELECT origin_id, nullif(binary_id, " SQL_STACKS_BINARY "), samples, NULL, NULL, NULL FROM merge_unit"
		" UNION ALL SELECT origin_id, NULL, 0, NULL, min(start_ns), max(end_ns) FROM time_window"
		" WHERE end_ns > 0 GROUP BY 1"
		" UNION ALL SELECT origin_id, binary_id, 0, iif(source != " SQL_SAMPLES
		", binary_id, NULL), start_ns, end_ns"
		" FROM evidence e LEFT JOIN watch_period p ON p.evidence_id = e.id WHERE e." SQL_STANDS ")"
		" SELECT host_id, host_name, count_sum(samples), count(DISTINCT binary_id), count(DISTINCT watched),"
		" min(start_ns), max(end_ns) FROM fact JOIN origin o ON o.id = origin_id GROUP BY 2, 1 ORDER BY 2, 1");

	return sql_collect(store, row, stored_hosts, id, name, samples, binaries, watched, since_ns, until_ns);
}

struct strings store_match_hosts(struct store *store, const char *host)
{
	return sql_list_texts(store, "SELECT host_id FROM origin WHERE ?1 IN (host_id, host_name) GROUP BY 1",
			      sql_text(host));
}

struct binary_matches store_match_binaries(struct store *store, const char *name)
{
	static const char *const matches[] = {
		("identity = ?1 OR (identity > ?1 || '@' AND identity < ?1 || '@g')"
		 " OR build_id = lower(?1) OR id IN (SELECT binary_id FROM binary_path WHERE path = ?1)"
		 /* Any file can have any name and id, so a match of those must not hide other binaries. */
		 " OR (length(?1) >= 6 AND (instr(build_id, lower(?1)) = 1 OR instr(code_hash, lower(?1)) = 1))"
		 " OR lower(?1) = substr(build_id, 1, 12) || ':' || substr(code_hash, 1, 8)"),
		("id IN (SELECT binary_id FROM binary_path WHERE substr(path, -length(?1) - 1) = '/' || ?1"
		 " OR path = '[' || ?1 || ']')"),
		/* Debian's redis-server, for one, is a link to a file of another name. */
		"id IN (SELECT executable_id FROM process WHERE comm = substr(?1, 1, 15))",
		"id IN (SELECT binary_id FROM binary_path WHERE instr(path, '/' || ?1 || '.so'))",
	};
	struct binary_matches found = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(matches) && !found.count; i++) {
		CLEANUP(freep)
		char *text = xasprintf(
			"SELECT id, path, build_id, identity, ifnull(code_hash, '') FROM binary b WHERE %s"
			" ORDER BY (SELECT max(w.end_ns) FROM merge_unit u CROSS JOIN chunk c ON c.unit_id = u.id"
			" CROSS JOIN time_window w ON w.id = c.window_id WHERE u.binary_id = b.id"
			" AND u.day = (SELECT max(day) FROM merge_unit WHERE binary_id = b.id)) DESC,"
			" added_ns DESC, identity",
			matches[i]);

		found = sql_collect(store, sql_open(store, text, sql_text(name)), binary_matches, id, path, build_id,
				    identity, code_hash);
	}
	return found;
}
