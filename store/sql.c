#include "store/sql.h"

#include "common/model/survey_rank.h"
#include "store/counts/spans.h"

#define READ_TRIES 3000

void sql_fail(struct store *store)
{
	const char *remedy = "";
	int code = -EIO;

	if (store->failure.code)
		return;

	int cause = sqlite3_errcode(store->db) & 0xff, system = sqlite3_system_errno(store->db);
	if ((cause == SQLITE_IOERR || cause == SQLITE_CANTOPEN) && (system == ENOSPC || system == EDQUOT))
		cause = SQLITE_FULL;
	/* The daemon has the file open, so it was a database once. */
	if (cause == SQLITE_NOTADB && (store->mode == STORE_WORKER || store->mode == STORE_DESCRIPTOR))
		cause = SQLITE_CORRUPT;
	if (cause == SQLITE_NOTADB || cause == SQLITE_CORRUPT) {
		store->damaged = true;
		store_leave_untouched(store, true);
	}
	switch (cause) {
	case SQLITE_FULL:
		code = -ENOSPC;
		remedy = "; free some space on its file system";
		break;
	case SQLITE_BUSY:
		code = -EBUSY;
		remedy = "; another program is writing to it";
		break;
	case SQLITE_NOTADB:
		code = -EMEDIUMTYPE;
		remedy = "; --db takes a file that profd or `profctl record` made";
		break;
	case SQLITE_CORRUPT:
		code = -EUCLEAN;
		remedy = "; `sqlite3 FILE .recover` may save its contents";
		break;
	case SQLITE_CANTOPEN:
	case SQLITE_READONLY:
		code = -EACCES;
		remedy = "; check the permissions of the file, of its -wal and -shm files, and of its directory";
		break;
	case SQLITE_NOMEM:
		out_of_memory();
	default:
		break;
	}
	error_format(&store->failure, code, "database %s: %s%s", store->path, sqlite3_errmsg(store->db), remedy);
}

/*
 * A reader that cannot write takes the log's index for broken if it looks while the daemon is updating it. That
 * happens only as a snapshot begins, and passes at once.
 */
static bool may_retry(const struct store *store, int *tries)
{
	int cause = sqlite3_extended_errcode(store->db);

	if ((cause != SQLITE_READONLY_RECOVERY && cause != SQLITE_READONLY_CANTINIT) || ++*tries >= READ_TRIES)
		return false;
	usleep(1000);
	return true;
}

static int bind_value(sqlite3_stmt *statement, int number, const struct sql_value *value)
{
	switch (value->type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(statement, number, value->integer);
	case SQLITE_TEXT:
		return sqlite3_bind_text(statement, number, value->data, -1, SQLITE_STATIC);
	case SQLITE_BLOB:
		return sqlite3_bind_blob64(statement, number, value->data, (uint64_t)value->integer, SQLITE_STATIC);
	default:
		return sqlite3_bind_null(statement, number);
	}
}

sqlite3_stmt *sql_prepare(struct store *store, const char *text, const struct sql_value *values)
{
	uint64_t hash = hash_bytes(text, strlen(text));
	sqlite3_stmt *statement = map_get(&store->statements, hash);

	if (store->failure.code)
		return NULL;
	if (!statement) {
		for (int tries = 0;
		     sqlite3_prepare_v3(store->db, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);) {
			if (may_retry(store, &tries))
				continue;
			sql_fail(store);
			return NULL;
		}
		map_put(&store->statements, hash, statement);
	}
	for (int i = 0; i < sqlite3_bind_parameter_count(statement) && values[i].type; i++) {
		if (bind_value(statement, i + 1, &values[i]) != SQLITE_OK) {
			sql_fail(store);
			return NULL;
		}
	}
	return statement;
}

bool sql_next(struct store *store, sqlite3_stmt *statement)
{
	if (store->failure.code)
		return false;

	int outcome = sqlite3_step(statement);
	for (int tries = 0; outcome == SQLITE_READONLY && may_retry(store, &tries);)
		outcome = sqlite3_step(statement);
	if (outcome != SQLITE_ROW && outcome != SQLITE_DONE)
		sql_fail(store);
	return outcome == SQLITE_ROW;
}

int64_t sql_run_with(struct store *store, const char *text, const struct sql_value *values)
{
	SQL_ROWS *row = sql_prepare(store, text, values);

	if (!sql_next(store, row))
		return 0;

	int64_t first = sqlite3_column_int64(row, 0);
	while (sql_next(store, row))
		continue;
	return first;
}

struct sql_value sql_column(sqlite3_stmt *row, int column)
{
	switch (sqlite3_column_type(row, column)) {
	case SQLITE_NULL:
		return sql_text(NULL);
	case SQLITE_TEXT:
		return sql_text(sql_column_text(row, column));
	case SQLITE_BLOB: {
		const void *data = sqlite3_column_blob(row, column);

		return sql_blob(data, (size_t)sqlite3_column_bytes(row, column));
	}
	default:
		return sql_int(sqlite3_column_int64(row, column));
	}
}

static json_t *column_json(sqlite3_stmt *row, int column)
{
	switch (sqlite3_column_type(row, column)) {
	case SQLITE_INTEGER:
		return json_integer(sqlite3_column_int64(row, column));
	case SQLITE_NULL:
		return json_null();
	default:
		return json_text(sql_column_text(row, column));
	}
}

json_t *sql_rows_ids(struct store *store, sqlite3_stmt *row)
{
	json_t *ids = json_array();

	while (sql_next(store, row))
		json_array_append_new(ids, json_integer(sqlite3_column_int64(row, 0)));
	return ids;
}

json_t *sql_rows_json(struct store *store, sqlite3_stmt *row)
{
	json_t *rows = json_array();

	while (sql_next(store, row)) {
		json_t *object = json_object();

		for (int column = 0; column < sqlite3_column_count(row); column++)
			json_put(object, sqlite3_column_name(row, column), column_json(row, column));
		json_array_append_new(rows, object);
	}
	sqlite3_reset(row);
	return rows;
}

void sql_script(struct store *store, const char *text)
{
	for (int tries = 0; !store->failure.code && sqlite3_exec(store->db, text, NULL, NULL, NULL) != SQLITE_OK;)
		if (!may_retry(store, &tries))
			sql_fail(store);
}

static uint64_t count_argument(sqlite3_value *value)
{
	return (uint64_t)MAX(sqlite3_value_int64(value), 0);
}

static void count_sum_step(sqlite3_context *context, int argc, sqlite3_value **argv)
{
	uint64_t *sum = sqlite3_aggregate_context(context, sizeof(*sum));

	if (!sum)
		out_of_memory();
	*sum = count_add(*sum, count_argument(argv[0]));
}

static void count_sum_final(sqlite3_context *context)
{
	const uint64_t *sum = sqlite3_aggregate_context(context, 0);

	sqlite3_result_int64(context, sum ? (int64_t)*sum : 0);
}

static void count_add_function(sqlite3_context *context, int argc, sqlite3_value **argv)
{
	sqlite3_result_int64(context, (int64_t)count_add(count_argument(argv[0]), count_argument(argv[1])));
}

struct spans_union {
	struct spans spans;
	bool whole;
};

static void spans_ms_step(sqlite3_context *context, int argc, sqlite3_value **argv)
{
	struct spans_union *all = sqlite3_aggregate_context(context, sizeof(*all));
	const void *data = sqlite3_value_blob(argv[0]);

	if (!all)
		out_of_memory();
	all->whole |= !data;
	if (!all->whole)
		spans_add(&all->spans, cursor_over(data, (size_t)sqlite3_value_bytes(argv[0])), 0);
}

static void spans_ms_final(sqlite3_context *context)
{
	struct spans_union *all = sqlite3_aggregate_context(context, 0);

	if (!all)
		return;
	if (!all->whole)
		sqlite3_result_int64(context, (int64_t)spans_unite(&all->spans));
	spans_clear(&all->spans);
}

static void survey_rank_function(sqlite3_context *context, int argc, sqlite3_value **argv)
{
	const void *data = sqlite3_value_blob(argv[0]);

	sqlite3_result_int64(context, survey_rank(data, (size_t)sqlite3_value_bytes(argv[0])));
}

void sql_add_functions(struct store *store)
{
	int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;

	if (sqlite3_create_function(store->db, "count_sum", 1, flags, NULL, NULL, count_sum_step, count_sum_final) ||
	    sqlite3_create_function(store->db, "spans_ms", 1, flags, NULL, NULL, spans_ms_step, spans_ms_final) ||
	    sqlite3_create_function(store->db, "survey_rank", 1, flags, NULL, survey_rank_function, NULL, NULL) ||
	    sqlite3_create_function(store->db, "count_add", 2, flags, NULL, count_add_function, NULL, NULL))
		sql_fail(store);
}
