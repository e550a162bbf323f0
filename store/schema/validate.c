#include "store/schema/validate.h"

#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/counts/chunk.h"
#include "store/evidence/sql.h"
#include "store/stacks/read.h"

#define MAX_TEXT_BYTES (64 * KIB)
#define UNREADABLE "SQLite cannot read all of it"
/* So many of the rules, from the first on, hold for every format. */
#define STRUCTURE_RULES 2

/* Each finds a row that should not be there. */
static const struct {
	const char *fault, *text;
} rules[] = {
	{ "SQLite finds a fault in its pages", "SELECT 1 FROM pragma_integrity_check WHERE integrity_check != 'ok'" },
	{ "a row refers to one that is missing", "SELECT 1 FROM pragma_foreign_key_check" },
	{ "an origin is of no known kind", "SELECT 1 FROM origin WHERE kind NOT IN ('live', 'import') OR id < 1" },
	{ "a binary is of no known kind",
	  "SELECT 1 FROM binary WHERE kind NOT IN ('file', 'kernel', 'anonymous', 'unmapped') OR id < 1" },
	{ "a window's time is impossible", "SELECT 1 FROM time_window WHERE min(start_ns, end_ns, frequency_hz) < 0" },
	{ "a day's total is not the sum of its counts",
	  "SELECT 1 FROM merge_unit u WHERE day NOT BETWEEN 0 AND 106751 OR min(version, line, rollups) < 0"
	  " OR samples != (SELECT count_sum(total) FROM chunk WHERE unit_id = u.id AND kind = " SQL_IP ")" },
	{ "counts have no window or process", "SELECT 1 FROM chunk WHERE window_id NOT IN (SELECT id FROM time_window)"
					      " OR process_id NOT IN (SELECT id FROM process)" },
	{ "call stacks are among the counts of a binary",
	  "SELECT 1 FROM chunk JOIN merge_unit u ON u.id = unit_id"
	  " WHERE (kind = " SQL_STACKS ") != (binary_id IS " SQL_STACKS_BINARY ")"
	  " UNION ALL SELECT 1 FROM binary WHERE id = " SQL_STACKS_BINARY " AND kind != 'unmapped'" },
	{ "a count of losses is impossible",
	  "SELECT 1 FROM tally WHERE count < 0 OR window_id NOT IN (SELECT id FROM time_window)" },
	{ "evidence is of no known source", "SELECT 1 FROM evidence WHERE source > " SQL_INSTRUMENTATION
					    " OR min(source, run, version, withdrawn, time_ns) < 0" },
	{ "counts belong to no possible run", "SELECT 1 FROM merge_unit WHERE min(run, distilled_ns) < 0" },
	{ "a watch's time is impossible",
	  "SELECT 1 FROM watch_period WHERE min(start_ns, end_ns, state, starts, elders) < 0 OR state > " SQL_LAST_STATE
	  " OR (state = " SQL_ARMED ") = (roster_id IS NULL)" },
};

/* This ensures that no view, trigger or generated column of the file is ever run, and that each column has its type. */
static bool has_our_tables(struct store *foreign, struct store *model)
{
	SQL_ROWS *ours = sql_open(model, "SELECT name, sql FROM sqlite_schema WHERE type = 'table'");

	for (const char *name, *sql; sql_read(model, ours, name, sql);)
		if (!sql_run(foreign, "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?1 AND sql = ?2",
			     sql_text(name), sql_text(sql)))
			return false;
	return true;
}

static bool is_inert(sqlite3_stmt *row)
{
	const char *text = sql_column_text(row, 0);
	size_t size = (size_t)sqlite3_column_bytes(row, 0);
	CLEANUP(freep) char *inert = size <= MAX_TEXT_BYTES ? text_inert(text) : NULL;

	return inert && strlen(text) == size && streq(inert, text);
}

static bool texts_are_inert(struct store *foreign, struct store *model)
{
	SQL_ROWS *column = sql_open(
		model,
		"SELECT printf('SELECT \"%w\" FROM \"%w\"', c.name, t.name) FROM sqlite_schema t,"
		" pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT' AND t.name != 'report'");

	for (const char *select; sql_read(model, column, select);) {
		SQL_ROWS *row = sql_open(foreign, select);

		while (sql_next(foreign, row))
			if (!is_inert(row))
				return false;
	}
	return true;
}

static bool chunks_add_up(struct store *foreign)
{
	SQL_ROWS *row = sql_open(foreign, "SELECT kind, total, period, data FROM chunk");
	struct cursor chunk;

	for (int64_t kind, stored, period; sql_read(foreign, row, kind, stored, period, chunk);) {
		const bool is_known = (uint64_t)kind < COUNT_KINDS || kind == CHUNK_FRAMES || kind == CHUNK_STACKS;
		const uint64_t total = is_known ? chunk_total(kind, chunk) : 0;

		if (!total || total != (uint64_t)stored || period < 0)
			return false;
	}
	return true;
}

static bool marks_are_sound(struct store *foreign)
{
	SQL_ROWS *row = sql_open(foreign, "SELECT marks FROM mark_batch");
	CLEANUP(marks_clear) struct marks marks = { 0 };

	for (struct cursor batch; sql_read(foreign, row, batch); marks.count = 0)
		if (!marks_decode(batch, &marks))
			return false;
	return true;
}

static bool rosters_are_sound(struct store *foreign)
{
	SQL_ROWS *row = sql_open(foreign, "SELECT sites, min(min(length(armed), length(refused))),"
					  " max(max(length(armed), length(refused))) FROM site_table s"
					  " JOIN roster ON site_table_id = s.id GROUP BY s.id");
	CLEANUP(sites_clear) struct sites sites = { 0 };
	struct cursor encoded;

	for (uint64_t shortest, longest; sql_read(foreign, row, encoded, shortest, longest); sites.count = 0)
		if (!sites_decode(encoded, &sites) || shortest != bitmap_bytes(sites.count) || longest != shortest)
			return false;
	return true;
}

/* `check` is NULL in the daemon, which decodes none of them. */
static bool names_decode(struct store *foreign, blob_check *check, void *context)
{
	SQL_ROWS *row = sql_open(foreign,
				 "SELECT 0, iif(?1, data, NULL), owner_uid >= 0 AND names BETWEEN 0 AND 3 FROM layout"
				 " UNION ALL SELECT 1, iif(?1, data, NULL), owner_uid >= 0 FROM survey",
				 sql_int(check != NULL));
	struct cursor data;

	for (bool is_survey, is_plausible; sql_read(foreign, row, is_survey, data, is_plausible);)
		if (!is_plausible || (check && !check(context, is_survey, data.pos ?: (const uint8_t *)"", data.left)))
			return false;
	return true;
}

static const char *find_broken_rule(struct store *foreign, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (sql_run(foreign, rules[i].text))
			return rules[i].fault;
	return foreign->failure.code ? UNREADABLE : NULL;
}

static const char *find_fault(struct store *foreign, struct store *model, blob_check *check, void *context)
{
	const char *fault = find_broken_rule(foreign, ARRAY_SIZE(rules));

	if (fault)
		return fault;
	if (!texts_are_inert(foreign, model))
		return "a name holds raw control characters, or is over 64 KiB long";
	if (!chunks_add_up(foreign))
		return "some counts do not add up to their total";
	if (!store_stacks_are_sound(foreign))
		return "some call stacks cannot be read";
	if (!names_decode(foreign, check, context))
		return "a function table cannot be read";
	if (!marks_are_sound(foreign) || !rosters_are_sound(foreign))
		return "coverage evidence cannot be read";
	return foreign->failure.code ? UNREADABLE : NULL;
}

static int check_tables(struct store *foreign, struct store *model, struct error *err)
{
	if (!has_our_tables(foreign, model) && !foreign->failure.code)
		return error_set(err, -EMEDIUMTYPE,
				 "does not have profd's tables; give a file that `profctl snapshot` wrote");
	return 0;
}

static int refuse_damaged(const char *fault, struct error *err)
{
	return error_set(err, -EBADMSG, "is damaged: %s; take the snapshot again", fault);
}

int store_validate_format(struct store *foreign, struct error *err)
{
	CLEANUP(store_freep) struct store *model = NULL;
	int64_t format = sql_run(foreign, "PRAGMA user_version");

	if (format > schema_version())
		return error_set(err, -EPROTONOSUPPORT,
				 "has format %lld, and this release merges up to %u; upgrade profd", (long long)format,
				 schema_version());
	if (format < 1)
		return refuse_damaged(foreign->failure.code ? UNREADABLE : "it has no format number", err);
	foreign->format = (uint32_t)format;
	if (!store_old_format(foreign))
		return 0;
	if (store_new_in_memory(foreign->format, &model, err) < 0 || check_tables(foreign, model, err) < 0)
		return err->code;

	const char *fault = find_broken_rule(foreign, STRUCTURE_RULES);
	return fault ? refuse_damaged(fault, err) : 0;
}

int store_validate(struct store *foreign, struct store *model, blob_check *check, void *context, struct error *err)
{
	if (check_tables(foreign, model, err) < 0)
		return err->code;
	if (store_is_summed(foreign))
		return error_set(err, -EMEDIUMTYPE,
				 "holds a server's sums, which would be counted twice; merge the hosts' own snapshots");

	const char *fault = find_fault(foreign, model, check, context);
	return fault ? refuse_damaged(fault, err) : 0;
}

int store_open_staging(int fd, struct store *model, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *staging = NULL;
	CLEANUP(store_freep) struct store *own_model = NULL;

	if (store_open_descriptor(fd, "from the worker", &staging, err) < 0 ||
	    (!model && store_new_staging(&own_model, err) < 0))
		return err->code;
	model = model ?: own_model;
	store_begin(staging, STORE_READ);

	const char *fault = has_our_tables(staging, model) ? find_fault(staging, model, NULL, NULL)
							   : "it does not have profd's tables";
	store_end(staging, NULL);
	if (fault)
		return error_set(err, -EPROTO, "the worker's answer is malformed: %s; nothing was stored", fault);
	*ret = TAKE(staging);
	return 0;
}
