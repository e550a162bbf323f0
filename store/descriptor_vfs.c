#include "store/descriptor_vfs.h"

#include <pthread.h>
#include <sqlite3.h>

#include "common/base/base.h"

struct open_file {
	sqlite3_file base;
	int fd;
};

static int fd_of(sqlite3_file *file)
{
	return ((struct open_file *)file)->fd;
}

static int file_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd_of(file), data, (size_t)size, offset));

	if (got < 0)
		return SQLITE_IOERR_READ;
	memset((char *)data + got, 0, (size_t)(size - got));
	return got < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int file_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
	ssize_t put = TEMP_FAILURE_RETRY(pwrite(fd_of(file), data, (size_t)size, offset));

	if (put == size)
		return SQLITE_OK;
	return put >= 0 || errno == ENOSPC || errno == EDQUOT ? SQLITE_FULL : SQLITE_IOERR_WRITE;
}

static int file_truncate(sqlite3_file *file, sqlite3_int64 size)
{
	return ftruncate(fd_of(file), size) < 0 ? SQLITE_IOERR_TRUNCATE : SQLITE_OK;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
	*size = lseek(fd_of(file), 0, SEEK_END);
	return *size < 0 ? SQLITE_IOERR_FSTAT : SQLITE_OK;
}

/* Closing has nothing to do, and the device has no special traits. */
static int answer_zero(sqlite3_file *file)
{
	return 0;
}

static int skip_sync_or_lock(sqlite3_file *file, int how)
{
	return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *file, int *reserved)
{
	*reserved = 0;
	return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int operation, void *argument)
{
	return SQLITE_NOTFOUND;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *ret_flags)
{
	static const sqlite3_io_methods methods = {
		.iVersion = 1,
		.xClose = answer_zero,
		.xRead = file_read,
		.xWrite = file_write,
		.xTruncate = file_truncate,
		.xSync = skip_sync_or_lock,
		.xFileSize = file_size,
		.xLock = skip_sync_or_lock,
		.xUnlock = skip_sync_or_lock,
		.xCheckReservedLock = file_is_reserved,
		.xFileControl = file_control,
		.xSectorSize = answer_zero,
		.xDeviceCharacteristics = answer_zero,
	};

	file->pMethods = NULL;
	if (!(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;
	*(struct open_file *)file = (struct open_file){ { &methods }, (int)strtol(name, NULL, 10) };
	if (ret_flags)
		*ret_flags = flags;
	return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync)
{
	return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
	*exists = 0;
	return SQLITE_OK;
}

static int vfs_full_name(sqlite3_vfs *vfs, const char *name, int size, char *full)
{
	snprintf(full, (size_t)size, "%s", name);
	return SQLITE_OK;
}

static sqlite3_vfs descriptors;

static void register_vfs(void)
{
	/* The clock and the rest are the default's. */
	descriptors = *sqlite3_vfs_find(NULL);
	descriptors.zName = "descriptor";
	descriptors.szOsFile = sizeof(struct open_file);
	descriptors.xOpen = vfs_open;
	descriptors.xDelete = vfs_delete;
	descriptors.xAccess = vfs_access;
	descriptors.xFullPathname = vfs_full_name;
	sqlite3_vfs_register(&descriptors, false);
}

const char *descriptor_vfs(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_vfs);
	return descriptors.zName;
}
