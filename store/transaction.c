/* Beginning and ending transactions, and who may write. */
#include "store/sql.h"
#include "store/store.h"

#define LOCK_RETRY_US 20000

void store_set_writer(struct store *store, pthread_t thread, store_keeps_waiting_fn *keeps_waiting, void *context)
{
	pthread_mutex_lock(&store->mutex);
	store->writer.thread = thread;
	store->writer.keeps_waiting = keeps_waiting;
	store->writer.context = context;
	pthread_mutex_unlock(&store->mutex);
}

int64_t store_locked_since_ns(const struct store *store)
{
	return store->locked_since_ns;
}

bool store_check_thread(struct store *store)
{
	if (!store->writer.keeps_waiting || pthread_equal(store->writer.thread, pthread_self()))
		return true;
	error_format(&store->failure, -EPERM,
		     "a thread other than the writer tried to change %s; please report this bug in profd", store->path);
	return false;
}

/* A snapshot has no log until it is first written to. From then on `profctl snapshot` will not replace it. */
static void start_log(struct store *store)
{
	sql_script(store, "PRAGMA journal_mode = WAL; PRAGMA schema_version");
	store->log_inode = store_stat_beside(store, "-wal").st_ino;
}

static void begin_writing(struct store *store)
{
	if (store_check_thread(store))
		store_check_in_place(store, &store->failure);
	if (!store->failure.code && store_mode_creates(store->mode) && !store->log_inode)
		start_log(store);
	sql_run(store, "BEGIN IMMEDIATE");
}

/* SQLite would wait with our mutex held, and so keep the daemon's readers out. */
static void begin_as_writer(struct store *store)
{
	const int64_t began_ns = clock_monotonic_ns();

	for (;;) {
		sqlite3_busy_timeout(store->db, 0);
		begin_writing(store);
		sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
		if (store->failure.code != -EBUSY)
			break;
		store->locked_since_ns = store->locked_since_ns ?: began_ns;
		if (!store->writer.keeps_waiting(store->writer.context, clock_monotonic_ns() - began_ns))
			return;
		pthread_mutex_unlock(&store->mutex);
		usleep(LOCK_RETRY_US);
		pthread_mutex_lock(&store->mutex);
		store->failure.code = 0;
	}
	store->locked_since_ns = 0;
}

void store_begin(struct store *store, enum store_access access)
{
	pthread_mutex_lock(&store->mutex);
	store->failure.code = 0;
	if (access == STORE_READ) {
		sql_run(store, "BEGIN");
		/* A reader's snapshot begins with its first read. */
		sql_run(store, "PRAGMA schema_version");
	} else if (store->writer.keeps_waiting && store_check_thread(store)) {
		begin_as_writer(store);
	} else {
		begin_writing(store);
	}
}

int store_end(struct store *store, struct error *err)
{
	/* It may have begun as a read. */
	if (sqlite3_txn_state(store->db, "main") == SQLITE_TXN_WRITE)
		store_check_thread(store);
	sql_run(store, "COMMIT");

	int r = store_check(store, err);
	if (!sqlite3_get_autocommit(store->db))
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	pthread_mutex_unlock(&store->mutex);
	return r;
}

int store_check(const struct store *store, struct error *err)
{
	if (store->failure.code && err)
		*err = store->failure;
	return store->failure.code;
}
