#include "store/sql.h"

#include "common/base/text/text.h"
#include "common/model/survey_rank.h"
#include "store/counts/spans.h"

#define READ_TRIES 3000
#define CHECK_PERMISSIONS "; check the permissions of the file, of its -wal and -shm files, and of its directory"

void store_leave_untouched(struct store *store, bool untouched)
{
	/* An empty log is one that we made by looking, and closing removes it. */
	bool keeps_log = untouched && (store->log_inode || store_stat_beside(store, "-wal").st_size);

	sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keeps_log, NULL);
}

void sql_fail(struct store *store)
{
	static const struct {
		int code;
		const char *remedy;
	} failures[256] = {
		[SQLITE_FULL] = { -ENOSPC, "; free some space on its file system" },
		[SQLITE_BUSY] = { -EBUSY, "; another program is writing to it" },
		[SQLITE_NOTADB] = { -EMEDIUMTYPE, "; --db takes a file that profd or `profctl record` made" },
		[SQLITE_CORRUPT] = { -EUCLEAN, "; `sqlite3 FILE .recover` may save its contents" },
		[SQLITE_CANTOPEN] = { -EACCES, CHECK_PERMISSIONS },
		[SQLITE_READONLY] = { -EACCES, CHECK_PERMISSIONS },
	};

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
	if (cause == SQLITE_NOMEM)
		out_of_memory();
	error_format(&store->failure, failures[cause].code ?: -EIO, "database %s: %s%s", store->path,
		     sqlite3_errmsg(store->db), failures[cause].remedy ?: "");
}

void sql_refuse_chunk(struct store *store, int64_t id)
{
	if (!store->failure.code)
		error_format(&store->failure, -EUCLEAN,
			     "database %s: chunk %lld is damaged; restore the file from a backup", store->path,
			     (long long)id);
}

/*
 * A read-only connection fails if it looks at the index of the log while the daemon is updating it. That happens only
 * at the start of a transaction, and is soon over.
 */
static bool may_retry(const struct store *store, int *tries)
{
	int cause = sqlite3_extended_errcode(store->db);

	if ((cause != SQLITE_READONLY_RECOVERY && cause != SQLITE_READONLY_CANTINIT) || ++*tries >= READ_TRIES)
		return false;
	usleep(1000);
	return true;
}

/* SQLite has no arrays, so a list is bound as text that SQL_IDS() takes apart. */
static int bind_ids(sqlite3_stmt *statement, int number, const struct row_ids *ids)
{
	struct bytes text = { 0 };

	bytes_append(&text, "[", 1);
	vec_each(id, ids) {
		bytes_append(&text, ",", id != ids->items);
		bytes_append(&text, "-", *id < 0);
		bytes_append_decimal(&text, *id < 0 ? -(uint64_t)*id : (uint64_t)*id, 1);
	}
	bytes_append(&text, "]", 1);
	return sqlite3_bind_text64(statement, number, (char *)text.items, text.count, free, SQLITE_UTF8);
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
	case SQL_ID_LIST:
		return bind_ids(statement, number, value->data);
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
		const struct cursor blob = sql_column_cursor(row, column);

		return sql_blob(blob.pos, blob.left);
	}
	default:
		return sql_int(sqlite3_column_int64(row, column));
	}
}

static const char *read_text(sqlite3_stmt *row, int column, struct strings *texts)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	if (!text || !texts)
		return text;
	vec_push(texts, text_inert(text));
	return *vec_last(texts);
}

bool sql_read_into(struct store *store, sqlite3_stmt *row, struct strings *texts, const struct sql_place *places)
{
	if (!sql_next(store, row))
		return false;
	for (int column = 0; places[column].type; column++) {
		void *place = places[column].address;

		switch (places[column].type) {
		case PLACE_INT:
			*(int64_t *)place = sqlite3_column_int64(row, column);
			break;
		case PLACE_COUNT:
			*(uint64_t *)place = sql_column_count(row, column);
			break;
		case PLACE_BOOL:
			*(bool *)place = sqlite3_column_int64(row, column);
			break;
		case PLACE_REAL:
			*(double *)place = sqlite3_column_double(row, column);
			break;
		case PLACE_NULLABLE:
			((struct nullable *)place)->known = sqlite3_column_type(row, column) != SQLITE_NULL;
			((struct nullable *)place)->value = sqlite3_column_int64(row, column);
			break;
		case PLACE_BLOB:
			*(struct cursor *)place = sql_column_cursor(row, column);
			break;
		case PLACE_ENUM:
			*(unsigned *)place = (unsigned)MIN(sql_column_count(row, column), INT32_MAX);
			break;
		default:
			*(const char **)place = read_text(row, column, texts);
		}
	}
	return true;
}

struct row_ids sql_collect_ids(struct store *store, sqlite3_stmt *statement)
{
	SQL_ROWS *row = statement;
	struct row_ids ids = { 0 };

	for (int64_t id; sql_read(store, row, id);)
		vec_push(&ids, id);
	return ids;
}

struct strings sql_collect_texts(struct store *store, sqlite3_stmt *statement)
{
	SQL_ROWS *row = statement;
	struct strings texts = { 0 };

	while (sql_next(store, row))
		vec_push(&texts, text_inert(sql_column_text(row, 0)));
	return texts;
}

void sql_collect_set(struct store *store, sqlite3_stmt *statement, struct map *set)
{
	SQL_ROWS *row = statement;

	for (uint64_t id; sql_read(store, row, id);)
		map_put(set, id, set);
}

char *sql_get_text(struct store *store, sqlite3_stmt *statement)
{
	SQL_ROWS *row = statement;
	const char *text;

	return sql_read(store, row, text) && text ? xstrdup(text) : NULL;
}

void sql_get_blob(struct store *store, sqlite3_stmt *statement, struct bytes *out)
{
	SQL_ROWS *row = statement;
	struct cursor blob;

	if (sql_read(store, row, blob))
		bytes_append(out, blob.pos, blob.left);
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

static void spans_step(sqlite3_context *context, int argc, sqlite3_value **argv)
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

static void spans_union_final(sqlite3_context *context)
{
	struct spans_union *all = sqlite3_aggregate_context(context, 0);
	struct bytes encoded = { 0 };

	if (!all)
		return;
	if (!all->whole) {
		spans_unite(&all->spans);
		spans_encode(&all->spans, &encoded);
		sqlite3_result_blob64(context, encoded.items, encoded.count, free);
	}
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
	    sqlite3_create_function(store->db, "spans_ms", 1, flags, NULL, NULL, spans_step, spans_ms_final) ||
	    sqlite3_create_function(store->db, "spans_union", 1, flags, NULL, NULL, spans_step, spans_union_final) ||
	    sqlite3_create_function(store->db, "survey_rank", 1, flags, NULL, survey_rank_function, NULL, NULL) ||
	    sqlite3_create_function(store->db, "count_add", 2, flags, NULL, count_add_function, NULL, NULL))
		sql_fail(store);
}
