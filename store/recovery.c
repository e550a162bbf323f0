#include "store/recovery.h"

#include <fcntl.h>

#include "common/base/io.h"
#include "store/evidence/watches.h"
#include "store/reserve.h"
#include "store/sql.h"

/* After a check that found nothing, so that one bad row does not have the whole file read at every query. */
#define CHECK_PAUSE_NS (3600 * NS_PER_SECOND)
#define ASIDE ".damaged-"

/* SQLite takes a file of one byte for empty too. */
static bool is_empty(const struct store *store)
{
	struct stat status;

	return fstat(store->lock_fd, &status) == 0 && status.st_size <= 1;
}

/* Judges by the bytes, for a file that SQLite cannot read. */
static bool is_ours(const struct store *store)
{
	static const char table[] = "CREATE TABLE merge_unit (";
	CLEANUP(freep) uint8_t *start = xcalloc(256 * KIB, 1);
	ssize_t size = pread(store->lock_fd, start, 256 * KIB, 0);
	struct file_header header = store_read_header(store);

	if (header.application == APPLICATION_ID)
		return header.version <= schema_version();
	/* With the header gone, the schema's text in whole pages still tells. */
	return !header.sqlite && size > 0 && size % 4096 == 0 && memmem(start, (size_t)size, table, strlen(table));
}

/* Outside a transaction, since even beginning one can fail. */
static void check_file(struct store *store, const char *pragma)
{
	pthread_mutex_lock(&store->mutex);
	store->failure.code = 0;
	/* Pages in our cache would hide what has happened to the file. */
	sqlite3_db_release_memory(store->db);

	CLEANUP(freep) char *finding = sql_get_text(store, sql_open(store, pragma));
	if (finding && !streq(finding, "ok"))
		store->damaged = true;
	pthread_mutex_unlock(&store->mutex);
}

void store_suspect(struct store *store)
{
	store->suspected = true;
}

bool store_is_lost(struct store *store, struct error *why)
{
	if (store_check_in_place(store, NULL) < 0) {
		error_format(why, -ESTALE, "the database %s was deleted or replaced while in use", store->path);
		return true;
	}
	if (is_empty(store)) {
		error_format(why, -EUCLEAN, "the database %s was emptied while in use", store->path);
		return true;
	}
	if (!store->damaged && clock_monotonic_ns() >= store->next_check_ns &&
	    atomic_exchange(&store->suspected, false)) {
		check_file(store, "PRAGMA integrity_check(1)");
		store->next_check_ns = clock_monotonic_ns() + CHECK_PAUSE_NS;
	}
	if (!store->damaged)
		return false;
	error_format(why, -EUCLEAN, "the database %s is damaged", store->path);
	return true;
}

static bool exists(const char *name, const char *suffix)
{
	CLEANUP(freep) char *path = xasprintf("%s%s", name, suffix);
	struct stat status;

	return lstat(path, &status) == 0;
}

static char *unused_name(const char *path)
{
	for (unsigned number = 1;; number++) {
		CLEANUP(freep) char *name = xasprintf("%s" ASIDE "%u", path, number);

		if (!exists(name, "") && !exists(name, "-wal") && !exists(name, ".txt"))
			return TAKE(name);
	}
}

/* The note is what `status` goes by when there was no file left to keep. A full disk may refuse it. */
static void write_note(const char *name, const struct error *why)
{
	CLEANUP(freep) char *path = xasprintf("%s.txt", name);
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0)
		dprintf(fd, "%s\n", why->message);
}

static int set_log_aside(const struct store *store, const char *name, struct error *err)
{
	CLEANUP(freep) char *log = xasprintf("%s-wal", store->path), *kept_log = xasprintf("%s-wal", name);
	CLEANUP(freep) char *index = xasprintf("%s-shm", store->path);
	bool in_place = store_check_in_place(store, NULL) == 0;
	struct stat status;

	/* Our log must not be played into a file that has taken our place, and that file's own log must stay. */
	if (stat(log, &status) == 0 && (in_place || status.st_ino == store->log_inode)) {
		if (rename(log, kept_log) < 0)
			return error_set(err, -errno, "cannot rename %s: %m; move it and the database away", log);
		unlink(index);
	}
	return 0;
}

static int set_aside(const struct store *store, const char *name, struct error *err)
{
	if (set_log_aside(store, name, err) < 0)
		return err->code;
	if (store_check_in_place(store, NULL) == 0 && rename(store->path, name) < 0)
		return error_set(err, -errno, "cannot rename the damaged %s: %m; move it away", store->path);
	return 0;
}

static int start_anew(const char *path, const struct saved_watches *watches, struct error *err)
{
	CLEANUP(store_freep) struct store *store = NULL;

	if (store_open(path, STORE_DAEMON, &store, err) < 0)
		return err->code;
	store_begin(store, STORE_WRITE);
	store_restore_watches(store, watches);
	return store_end(store, err);
}

int store_replace(struct store *store, const struct error *why, struct error *err)
{
	CLEANUP(saved_watches_clear) struct saved_watches watches = { 0 };
	CLEANUP(freep) char *name = unused_name(store->path);

	pthread_mutex_lock(&store->mutex);
	store_leave_untouched(store, true);
	store->failure.code = 0;
	/* Lets SQLite use the part of a damaged schema that it can read. */
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
	store_save_watches(store, &watches);

	bool all_watches = !store->failure.code;
	int r = set_aside(store, name, err);
	pthread_mutex_unlock(&store->mutex);
	if (r < 0)
		return r;
	write_note(name, why);
	log_line("DATABASE LOST: %s; what is left of it is set aside as %s*, and history begins anew%s", why->message,
		 name, all_watches ? "" : "; its watches could not be read, so run `profctl watch` again");
	/* The note in the reserve belongs to the lost database. */
	reserve_remove(store);
	return exists(store->path, "") ? 0 : start_anew(store->path, &watches, err);
}

char *store_describe_set_aside(const struct store *store)
{
	const char *base = strrchr(store->path, '/') + 1;
	CLEANUP(freep) char *parent = xstrndup(store->path, (size_t)(base - store->path));
	CLEANUP(freep) char *prefix = xasprintf("%s" ASIDE, base);
	CLEANUP(closedirp) DIR *directory = opendir(parent);

	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (starts_with(entry->d_name, prefix))
			return xasprintf("DATABASE LOST: an earlier one was damaged, emptied or deleted, and is set "
					 "aside as %s" ASIDE "*; move those files away to clear this",
					 store->path);
	return NULL;
}

/* Before SQLite sees the file, as it deletes the log of an empty one. */
static int note_loss(const struct store *store, bool existed, struct error *err)
{
	/* In this order, since a database that another command is making has its first page before it has a log. */
	const bool had_log = store_stat_beside(store, "-wal").st_size > 0;

	if (!is_empty(store))
		return 0;
	if (!had_log && !reserve_exists(store)) {
		if (existed)
			log_line("%s was empty, so a new database begins in it", store->path);
		return 0;
	}

	CLEANUP(freep) char *name = unused_name(store->path);
	struct error why;
	error_format(&why, -ESTALE, "the database %s was %s while profd was stopped", store->path,
		     existed ? "emptied" : "deleted");
	if (set_log_aside(store, name, err) < 0)
		return err->code;
	write_note(name, &why);
	log_line("DATABASE LOST: %s; history begins anew, so restore a backup or run `profctl watch` again; "
		 "to start afresh on purpose, delete all of %s*",
		 why.message, store->path);
	reserve_remove(store);
	return 0;
}

static int lock_noting_loss(const char *path, enum store_mode mode, struct store **ret, struct error *err)
{
	const bool existed = access(path, F_OK) == 0;

	return store_lock(path, mode, ret, err) < 0 ? err->code : note_loss(*ret, existed, err);
}

int store_open_noting_loss(const char *path, enum store_mode mode, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *store = NULL;

	if (lock_noting_loss(path, mode, &store, err) < 0 || store_connect(store, err) < 0)
		return err->code;
	*ret = TAKE(store);
	return 0;
}

int store_open_sound(const char *path, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *store = NULL;
	struct error why;

	if (lock_noting_loss(path, STORE_DAEMON, &store, err) < 0)
		return err->code;
	reserve_spend_to_start(store);

	int r = store_connect(store, err);
	if (r < 0 && !(store->damaged && is_ours(store)))
		return r;
	if (r == 0)
		check_file(store, "PRAGMA quick_check(1)");
	if (store_is_lost(store, &why)) {
		if (store_replace(store, &why, err) < 0)
			return err->code;
		store_free(TAKE(store));
		if (store_open(path, STORE_DAEMON, &store, err) < 0)
			return err->code;
	}
	/* Puts the header into the file itself, where is_ours() looks. */
	sqlite3_wal_checkpoint(store->db, NULL);
	reserve_keep(store);
	*ret = TAKE(store);
	return 0;
}

bool store_lost_its_log(const struct store *store)
{
	return store_check_in_place(store, NULL) == 0 && !(exists(store->path, "-wal") && exists(store->path, "-shm"));
}
