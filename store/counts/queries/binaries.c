/* Which binaries have counts, and what they are called. */
#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "store/catalog.h"
#include "store/counts/queries/query.h"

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
	return store_open_chunks(
		store, filter, columns,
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
	SQL_ROWS *row = store_open_chunks(
		store, filter, "u.binary_id, c.kind, " PERIOD_IS_UNKNOWN ", count_sum(c.total), total(c.period)",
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
