#include "store/store.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/file.h>

#include "common/base/io.h"
#include "store/descriptor_vfs.h"
#include "store/sql.h"

/* In SQLite's file format: the byte that a program locks while it waits to have the file to itself. */
#define PENDING_BYTE 0x40000000

/* To count its memory, SQLite would take a lock at each allocation. That can be turned off only before its first use.
 */
__attribute__((constructor)) static void configure_sqlite(void)
{
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

/* A read-only connection still opens the write-ahead log for writing, unless it is given this. */
static int open_for_reading(const char *path, int flags, int mode)
{
	return open(path, (flags & ~(O_ACCMODE | O_CREAT)) | O_RDONLY | O_CLOEXEC);
}

/*
 * A program with locking_mode = EXCLUSIVE cannot have the file while the daemon has it open, but its claim keeps new
 * readers out for as long as it lives. A worker passes over the claim, and still takes the lock that guards its
 * reading.
 */
static int lock_out_of_turn(int fd, int command, ...)
{
	va_list arguments;

	va_start(arguments, command);
	struct flock *lock = va_arg(arguments, struct flock *);
	va_end(arguments);
	if (command == F_SETLK && lock->l_type == F_RDLCK && lock->l_start == PENDING_BYTE && lock->l_len == 1)
		return 0;
	return fcntl(fd, command, lock);
}

static char *file_uri(const char *path, const char *parameters)
{
	char *uri = xcalloc(3 * strlen(path) + strlen(parameters) + sizeof("file:?"), 1), *out = stpcpy(uri, "file:");

	for (; *path; path++)
		out += sprintf(out, strchr("%?#", *path) ? "%%%02x" : "%c", *path);
	sprintf(out, "?%s", parameters);
	return uri;
}

static bool can_write(const struct store *store)
{
	CLEANUP(freep) char *directory = xstrndup(store->path, (size_t)(strrchr(store->path, '/') - store->path) + 1);

	return eaccess(store->path, W_OK) == 0 && eaccess(directory, W_OK) == 0;
}

bool store_mode_creates(enum store_mode mode)
{
	return mode == STORE_DAEMON || mode == STORE_EDITOR;
}

static const char *open_parameters(const struct store *store)
{
	CLEANUP(freep) char *log = xasprintf("%s-wal", store->path);

	if (store_mode_creates(store->mode) || (store->mode == STORE_LOCAL && can_write(store)))
		return "mode=rw";
	/* Without a log nobody has it open for writing, and a reader could not make one. */
	return access(log, F_OK) == 0 ? "mode=ro&readonly_shm=1" : "mode=ro&immutable=1";
}

/* SQLite's own locks go when any descriptor of the file is closed, so this one stays open as long as they do. */
static int open_file(struct store *store, const char *path, enum store_mode mode, struct error *err)
{
	int flags = O_CLOEXEC | O_NONBLOCK | (store_mode_creates(mode) ? O_RDWR | O_CREAT : O_RDONLY);
	struct stat status;

	store->lock_fd = open(path, flags, 0600);
	if (store->lock_fd < 0 && errno == ENOENT && !store_mode_creates(mode))
		return error_set(err, -ENOENT, "there is no database %s; `profctl --db %s record -- COMMAND` makes one",
				 path, path);
	if (store->lock_fd < 0)
		return error_set(err, -errno, "cannot open the database %s: %m; %s", path,
				 store_mode_creates(mode) ? "name a file in a directory you can write with --db"
							  : "run as its owner, or leave out --db to ask the daemon");
	if (fstat(store->lock_fd, &status) < 0 || !S_ISREG(status.st_mode) || !(store->path = realpath(path, NULL)))
		return error_set(err, -EMEDIUMTYPE, "the database %s is not a regular file; --db takes a file's name",
				 path);
	if (mode == STORE_LOCAL && !status.st_size)
		return error_set(err, -EMEDIUMTYPE, "%s is empty; `profctl --db %s record -- COMMAND` fills it", path,
				 path);
	if (mode == STORE_EDITOR && flock(store->lock_fd, LOCK_SH | LOCK_NB) < 0)
		return error_set(err, -EBUSY,
				 "a daemon is using the database %s; ask it instead, with --socket in place of --db",
				 path);
	if (mode == STORE_DAEMON && flock(store->lock_fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(err, -EBUSY, "another profd is using the database %s; stop it, or give another --db",
				 path);
	return 0;
}

static struct store *store_new(enum store_mode mode)
{
	struct store *store = xcalloc(1, sizeof(*store));

	*store = (struct store){ mode, .lock_fd = -1, .mutex = PTHREAD_MUTEX_INITIALIZER };
	return store;
}

struct stat store_stat_beside(const struct store *store, const char *suffix)
{
	CLEANUP(freep) char *path = xasprintf("%s%s", store->path, suffix);
	struct stat status;

	return stat(path, &status) == 0 ? status : (struct stat){ 0 };
}

struct file_header store_read_header(const struct store *store)
{
	uint32_t words[18];

	if (pread(store->lock_fd, words, sizeof(words), 0) != sizeof(words))
		return (struct file_header){ 0 };
	return (struct file_header){ memcmp(words, "SQLite format 3", 16) == 0, be32toh(words[17]),
				     be32toh(words[15]) };
}

static int open_connection(struct store *store, const char *uri, struct error *err)
{
	if (sqlite3_open_v2(uri, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL))
		sql_fail(store);
	if (store_check(store, err) < 0)
		return err->code;
	/* Until the file is known to be ours. */
	store_leave_untouched(store, store->lock_fd >= 0);
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	sql_add_functions(store);
	sql_script(store, "PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON;"
			  "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304");
	return store_check(store, err);
}

int store_lock(const char *path, enum store_mode mode, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *store = store_new(mode);
	int r = open_file(store, path, mode, err);

	if (r < 0)
		return r;
	*ret = TAKE(store);
	return 0;
}

int store_connect(struct store *store, struct error *err)
{
	CLEANUP(freep) char *uri = file_uri(store->path, open_parameters(store));

	/* Merely reading would play a journal back. Ours has one only while its first page is written. */
	if (store_stat_beside(store, "-journal").st_size && store_stat_beside(store, "").st_size > 4096 &&
	    store_read_header(store).application != APPLICATION_ID)
		return error_set(err, -EMEDIUMTYPE, "%s is another program's database; give --db a file of profd's",
				 store->path);
	if (store->mode == STORE_WORKER) {
		sqlite3_vfs *files = sqlite3_vfs_find(NULL);

		files->xSetSystemCall(files, "open", (sqlite3_syscall_ptr)open_for_reading);
		files->xSetSystemCall(files, "fcntl", (sqlite3_syscall_ptr)lock_out_of_turn);
	}
	if (open_connection(store, uri, err) < 0 ||
	    (store_mode_creates(store->mode) ? schema_prepare(store, schema_version(), err)
					     : schema_read_format(store, err)) < 0)
		return err->code;
	if (!store->format)
		return error_set(err, -EMEDIUMTYPE, "%s is empty; `profctl --db %s record -- COMMAND` fills it",
				 store->path, store->path);
	/* Not even the log that an earlier release left is moved into its file. */
	if (store_old_format(store))
		return 0;
	store_leave_untouched(store, false);
	store->log_inode = store_stat_beside(store, "-wal").st_ino;
	return 0;
}

int store_open(const char *path, enum store_mode mode, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *store = NULL;

	if (store_lock(path, mode, &store, err) < 0 || store_connect(store, err) < 0)
		return err->code;
	*ret = TAKE(store);
	return 0;
}

int store_new_in_memory(uint32_t format, struct store **ret, struct error *err)
{
	CLEANUP(store_freep) struct store *store = store_new(STORE_DAEMON);

	store->path = xstrdup("in memory");
	if (open_connection(store, ":memory:", err) < 0 || schema_prepare(store, format, err) < 0)
		return err->code;
	*ret = TAKE(store);
	return 0;
}

int store_new_staging(struct store **ret, struct error *err)
{
	return store_new_in_memory(schema_version(), ret, err);
}

int store_save_staging(struct store *staging, int fd, struct error *err)
{
	sqlite3_int64 size;
	void *image = sqlite3_serialize(staging->db, "main", &size, 0);

	if (!image)
		out_of_memory();

	int r = write_all(fd, image, (size_t)size);
	sqlite3_free(image);
	return r < 0 ? error_set(err, r, "cannot hand over what was read: %m") : 0;
}

enum descriptor_use {
	DESCRIPTOR_READ,
	DESCRIPTOR_WRITE,
	DESCRIPTOR_SCRATCH, /* written too, but thrown away after a failure, so nothing needs undoing */
};

static int open_descriptor(int fd, const char *name, enum descriptor_use use, struct store **ret, struct error *err)
{
	static const struct {
		const char *parameters, *pragmas;
	} uses[] = {
		[DESCRIPTOR_READ] = { "&mode=ro&immutable=1",
				      "PRAGMA cell_size_check = ON; PRAGMA cache_size = -4096" },
		[DESCRIPTOR_WRITE] = { "", "PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -16384" },
		[DESCRIPTOR_SCRATCH] = { "", "PRAGMA journal_mode = OFF; PRAGMA cell_size_check = ON" },
	};
	CLEANUP(store_freep) struct store *store = store_new(STORE_DESCRIPTOR);
	CLEANUP(freep) char *uri = xasprintf("file:%d?vfs=%s%s", fd, descriptor_vfs(), uses[use].parameters);

	store->path = xstrdup(name);

	int r = open_connection(store, uri, err);
	if (r < 0)
		return r;
	sql_script(store, uses[use].pragmas);
	r = use == DESCRIPTOR_WRITE ? schema_prepare(store, schema_version(), err) : store_check(store, err);
	if (r < 0)
		return r;
	*ret = TAKE(store);
	return 0;
}

int store_create_in(int fd, const char *name, struct store **ret, struct error *err)
{
	return open_descriptor(fd, name, DESCRIPTOR_WRITE, ret, err);
}

int store_open_descriptor(int fd, const char *name, struct store **ret, struct error *err)
{
	return open_descriptor(fd, name, DESCRIPTOR_READ, ret, err);
}

uint32_t store_old_format(const struct store *store)
{
	return store->format < schema_version() ? store->format : 0;
}

static int copy_pages(struct store *from, int fd, const char *name, struct error *err)
{
	CLEANUP(store_freep) struct store *copy = NULL;

	if (ftruncate(fd, 0) < 0)
		return error_set(err, -errno, "cannot empty a temporary file: %m");
	if (open_descriptor(fd, name, DESCRIPTOR_SCRATCH, &copy, err) < 0)
		return err->code;

	sqlite3_backup *backup = sqlite3_backup_init(copy->db, "main", from->db, "main");
	int outcome = backup ? sqlite3_backup_step(backup, -1) : SQLITE_ERROR;
	if (sqlite3_backup_finish(backup) != SQLITE_OK || outcome != SQLITE_DONE)
		sql_fail(copy);
	if (store_check(copy, err) < 0)
		return err->code;

	/* These two bytes of the header say whether there is a write-ahead log, and the copy can have none. */
	const off_t versions_offset = 18;
	if (pwrite(fd, (uint8_t[]){ 1, 1 }, 2, versions_offset) != 2)
		return error_set(err, -errno, "cannot write to a temporary file: %m");
	return 0;
}

int store_migrate_copy(struct store *from, int fd, struct error *err)
{
	CLEANUP(freep) char *name = xasprintf("%s (its temporary copy)", from->path);
	CLEANUP(store_freep) struct store *copy = NULL;

	if (copy_pages(from, fd, name, err) < 0 || open_descriptor(fd, name, DESCRIPTOR_SCRATCH, &copy, err) < 0)
		return err->code;
	return schema_prepare(copy, schema_version(), err);
}

int store_open_copy(int fd, const char *path, uint32_t format, struct store **ret, struct error *err)
{
	if (store_open_descriptor(fd, path, ret, err) < 0)
		return err->code;
	(*ret)->format = format;
	return 0;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	map_each(slot, &store->statements)
		sqlite3_finalize(slot->value);
	map_clear(&store->statements);
	map_clear(&store->probing_runs);
	sqlite3_close(store->db);
	closep(&store->lock_fd);
	free(store->path);
	free(store);
}

const char *store_path(const struct store *store)
{
	return store->path;
}

int store_check_in_place(const struct store *store, struct error *err)
{
	struct stat ours, named;

	if (fstat(store->lock_fd, &ours) < 0 ||
	    (stat(store->path, &named) < 0 ? errno != ENOENT
					   : named.st_ino == ours.st_ino && named.st_dev == ours.st_dev))
		return 0;
	return error_set(err, -ESTALE, "the database %s was deleted or replaced while in use; restart profd",
			 store->path);
}
