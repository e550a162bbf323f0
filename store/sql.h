/* Statements with bound values, for store/ only. After a failure they do nothing, and store_end() reports it. */
#pragma once

#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/base/cursor.h"
#include "common/base/error.h"
#include "common/base/map.h"
#include "common/base/seal.h"
#include "common/model/profile.h"
#include "store/modes.h"
#include "store/rows.h"

/* Stored values, for the text of statements. */
#define SQL_IP "0"
#define SQL_RANGE "1"
#define SQL_BRANCH "2"
_Static_assert(COUNT_IP == 0 && COUNT_RANGE == 1 && COUNT_BRANCH == 2, "stored values");

/* The kinds of chunk that hold no counts of addresses, and the pseudo-binary that has the stacks. */
#define SQL_FRAMES "16"
#define SQL_STACKS "17"
#define SQL_IS_COUNTS(kind) kind " NOT IN (" SQL_FRAMES ", " SQL_STACKS ")"
#define STACKS_IDENTITY "[stacks]"
#define SQL_STACKS_BINARY "(SELECT id FROM binary WHERE identity = '" STACKS_IDENTITY "')"
/* Whether the partition `u` is there for more than frames or stacks. */
#define SQL_HAS_COUNTS "EXISTS (SELECT 1 FROM chunk WHERE unit_id = u.id AND " SQL_IS_COUNTS("kind") ")"

/* The sum of one kind of count over the chunks `c`. */
#define SQL_TOTAL(kind) "count_sum(iif(c.kind = " kind ", c.total, 0))"

#define BUSY_TIMEOUT_MS ((int)(STORE_PATIENCE_NS / NS_PER_MS))

/* Of the column `path`: its file name without a version at the end. The inner rtrim() leaves the directory. */
#define SQL_STEM "rtrim(substr(path, length(rtrim(path, replace(path, '/', ''))) + 1), '0123456789.-_v')"

/* See store/counts/lines.h. The number is 0 until a window is written. */
struct open_line {
	int64_t number, day, boot_ns;
	int64_t run, end_ns; /* the end of the last window of that run */
};

/* See store/retention/ages.h. The first five are stored. */
struct age_clock {
	int64_t now_ns;
	int64_t offset_ns;    /* of a wall clock that agrees with it */
	int64_t settled_ns;   /* until then the offset follows the wall clock forwards */
	int64_t trial_end_ns; /* 0 unless the wall clock leads */
	int64_t lead_ns;      /* the least during that trial */
	int64_t saved_ns, monotonic_ns, uncounted_ns;
	bool loaded;
};

struct store {
	enum store_mode mode;
	sqlite3 *db;
	char *path;
	uint32_t format; /* of the file that `path` names; 0 while it is empty */
	int lock_fd;
	pthread_mutex_t mutex;
	struct map statements; /* prepared, by the hash of their text */
	struct error failure;
	struct open_line line;
	struct age_clock age_clock;

	struct {
		pthread_t thread;
		store_keeps_waiting_fn *keeps_waiting; /* NULL if any thread may write */
		void *context;
	} writer;
	_Atomic int64_t locked_since_ns;

	struct map probing_runs; /* the runs of probes that this process has written and not withdrawn */

	atomic_bool damaged, suspected; /* seen by this connection, and by a worker */
	int64_t next_check_ns;		/* monotonic */
	ino_t log_inode;
};

struct sql_value {
	int type; /* SQLITE_INTEGER, _TEXT, _BLOB, _NULL or SQL_ID_LIST; 0 ends a list */
	int64_t integer;
	const void *data;
};

static inline struct sql_value sql_int(int64_t value)
{
	return (struct sql_value){ SQLITE_INTEGER, value };
}

/* A count, which is never above COUNT_MAX, or other bits. */
static inline struct sql_value sql_uint(uint64_t value)
{
	return sql_int((int64_t)value);
}

/* NULL for a row id of 0. */
static inline struct sql_value sql_id(int64_t id)
{
	return (struct sql_value){ id ? SQLITE_INTEGER : SQLITE_NULL, id };
}

/* Must be inert, and last as long as the statement is open. */
static inline struct sql_value sql_text(const char *text)
{
	return (struct sql_value){ text ? SQLITE_TEXT : SQLITE_NULL, 0, text };
}

static inline struct sql_value sql_blob(const void *data, size_t size)
{
	return (struct sql_value){ SQLITE_BLOB, (int64_t)size, size ? data : "" };
}

#define SQL_ID_LIST (-1)
/* The table of the ids that sql_ids() has bound to a parameter. */
#define SQL_IDS(parameter) "(SELECT value FROM json_each(" parameter "))"

static inline struct sql_value sql_ids(const struct row_ids *ids)
{
	return (struct sql_value){ ids ? SQL_ID_LIST : SQLITE_NULL, 0, ids };
}

/* The values are bound as ?1, ?2 and so on; those that the text does not use are left out. */
#define SQL_VALUES(...) ((const struct sql_value[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })

/* NULL after a failure, which the other functions accept. One text cannot be open twice at a time. */
sqlite3_stmt *sql_prepare(struct store *store, const char *text, const struct sql_value *values);
bool sql_next(struct store *store, sqlite3_stmt *statement);
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_reset)
#define SQL_ROWS CLEANUP(sqlite3_resetp) sqlite3_stmt

/* Runs it to its end. Returns the first column of the first row, or 0. */
int64_t sql_run_with(struct store *store, const char *text, const struct sql_value *values);

#define sql_open(store, text, ...) sql_prepare(store, text, SQL_VALUES(__VA_ARGS__))
#define sql_run(store, text, ...) sql_run_with(store, text, SQL_VALUES(__VA_ARGS__))

/* Where a column goes. Its C type says how it is read: a uint64_t or an enum is never negative. */
struct sql_place {
	enum {
		PLACE_END,
		PLACE_INT,
		PLACE_COUNT,
		PLACE_ENUM,
		PLACE_BOOL,
		PLACE_REAL,
		PLACE_NULLABLE,
		PLACE_BLOB,
		PLACE_TEXT
	} type;
	void *address;
};

/* clang-format off */
#define SQL_PLACE(place) { _Generic(place, int64_t: PLACE_INT, uint64_t: PLACE_COUNT, bool: PLACE_BOOL, \
	double: PLACE_REAL, struct nullable: PLACE_NULLABLE, const char *: PLACE_TEXT, struct cursor: PLACE_BLOB, \
	unsigned: PLACE_ENUM), &(place) },
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SQL_PLACES_1(of, a, ...) SQL_PLACE(of a) __VA_OPT__(too_many_columns)
#define SQL_PLACES_2(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_1(of, __VA_ARGS__))
#define SQL_PLACES_3(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_2(of, __VA_ARGS__))
#define SQL_PLACES_4(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_3(of, __VA_ARGS__))
#define SQL_PLACES_5(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_4(of, __VA_ARGS__))
#define SQL_PLACES_6(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_5(of, __VA_ARGS__))
#define SQL_PLACES_7(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_6(of, __VA_ARGS__))
#define SQL_PLACES_8(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_7(of, __VA_ARGS__))
#define SQL_PLACES_9(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_8(of, __VA_ARGS__))
#define SQL_PLACES_10(of, a, ...) SQL_PLACE(of a) __VA_OPT__(SQL_PLACES_9(of, __VA_ARGS__))
/* NOLINTEND(bugprone-macro-parentheses) */
#define SQL_PLACES(of, ...) ((const struct sql_place[]){ SQL_PLACES_10(of, __VA_ARGS__) { PLACE_END } })
/* clang-format on */

/* Texts are copied into `texts`. Without it they are borrowed until the next row, as blobs always are. */
bool sql_read_into(struct store *store, sqlite3_stmt *row, struct strings *texts, const struct sql_place *places);

/* Steps to the next row, and reads its columns in order into these variables. False if there is none. */
#define sql_read(store, row, ...) sql_read_into(store, row, NULL, SQL_PLACES(, __VA_ARGS__))

/* Gives a `struct name` of DEFINE_ROWS with all the rows. The columns go in order into the fields that are named. */
#define sql_collect(store, statement, name, ...)                                                                       \
	({                                                                                                             \
		SQL_ROWS *row_ = (statement);                                                                          \
		struct name rows_ = { 0 };                                                                             \
		__typeof__(*rows_.items) item_ = { 0 };                                                                \
		while (sql_read_into(store, row_, &rows_.texts, SQL_PLACES(item_., __VA_ARGS__)))                      \
			vec_push(&rows_, item_);                                                                       \
		rows_;                                                                                                 \
	})

/* The first column of each row. The functions reset the statement, and the macros open it too. */
struct row_ids sql_collect_ids(struct store *store, sqlite3_stmt *statement);
struct strings sql_collect_texts(struct store *store, sqlite3_stmt *statement);
#define sql_list_ids(store, ...) sql_collect_ids(store, sql_open(store, __VA_ARGS__))
#define sql_list_texts(store, ...) sql_collect_texts(store, sql_open(store, __VA_ARGS__))

/* Puts the ids into a map that serves as a set. */
void sql_collect_set(struct store *store, sqlite3_stmt *statement, struct map *set);
/* Of the first row only. The caller frees the text, which is NULL without a row. The blob is appended. */
char *sql_get_text(struct store *store, sqlite3_stmt *statement);
void sql_get_blob(struct store *store, sqlite3_stmt *statement, struct bytes *out);

/* Several statements without values. */
void sql_script(struct store *store, const char *text);
/* Makes SQLite's last error the sticky one. */
void sql_fail(struct store *store);
/* Makes a damaged chunk the sticky error, unless there is one. */
void sql_refuse_chunk(struct store *store, int64_t id);
/*
 * Adds count_sum(x) and count_add(x, y), which saturate where sum() fails and + turns to floats, and spans_ms(x): the
 * time that some chunks of one window cover together, or NULL for all of it. spans_union(x) gives those spans.
 */
void sql_add_functions(struct store *store);

/* "" for NULL. Borrowed until the next row. */
static inline const char *sql_column_text(sqlite3_stmt *row, int column)
{
	const unsigned char *text = sqlite3_column_text(row, column);

	return text ? (const char *)text : "";
}

static inline uint64_t sql_column_count(sqlite3_stmt *row, int column)
{
	return (uint64_t)MAX(sqlite3_column_int64(row, column), 0);
}

/* A column as a value for another statement. Borrowed until the next row. */
struct sql_value sql_column(sqlite3_stmt *row, int column);

/* A blob's bytes, borrowed likewise. */
static inline struct cursor sql_column_cursor(sqlite3_stmt *row, int column)
{
	const void *data = sqlite3_column_blob(row, column);

	return cursor_over(data, (size_t)sqlite3_column_bytes(row, column));
}

/* Sets store->format, or refuses a foreign or newer database. */
int schema_read_format(struct store *store, struct error *err);
/* The same, and then brings an empty or older database up to `format`, in one transaction. */
int schema_prepare(struct store *store, uint32_t format, struct error *err);
/* The format that this release writes. */
uint32_t schema_version(void);

/* An empty database in memory, with the tables of this or an earlier release. */
int store_new_in_memory(uint32_t format, struct store **ret, struct error *err);
bool store_mode_creates(enum store_mode mode);
/* Of the file whose name is the database's and `suffix`. All zero if there is none. */
struct stat store_stat_beside(const struct store *store, const char *suffix);
/* With the mutex held. Makes it the sticky failure if this thread may not write. */
bool store_check_thread(struct store *store);
/* The two halves of store_open(). */
int store_lock(const char *path, enum store_mode mode, struct store **ret, struct error *err);
int store_connect(struct store *store, struct error *err);
/* Whether closing leaves the write-ahead log as it is, or moves it into the file. */
void store_leave_untouched(struct store *store, bool untouched);

struct file_header {
	bool sqlite;
	uint32_t application, version;
};

/* Read without SQLite, so the write-ahead log may have a later one. */
struct file_header store_read_header(const struct store *store);
