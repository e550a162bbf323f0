/* Snapshots, merges and backups of made-up hosts, made by the code that the worker runs. */
#pragma once

#include <fcntl.h>

#include "store/evidence/evidence.h"
#include "store/evidence/sightings.h"
#include "store/retention/space.h"
#include "tests/unit/fake_host.h"
#include "tests/unit/test.h"
#include "worker/coverage/evidence.h"
#include "worker/fleet/merge.h"

#define pick(seed, count) (test_random(seed) % (count))

static inline int seal(struct store *store, int fd)
{
	struct error err;

	fake_check(store_end(store, &err), &err);
	store_free(store);
	assert_int_equal(seal_append(fd), 0);
	return fd;
}

static inline struct store *begin_file(int *fd)
{
	struct store *store;
	struct error err;

	*fd = memory_file(NULL, 0);
	fake_check(store_create_in(*fd, "test", &store, &err), &err);
	store_begin(store, STORE_WRITE);
	return store;
}

static inline int snapshot(const struct fake_host *host, const struct store_filter *filter,
			   const struct row_ids *binaries)
{
	int fd;
	struct store *store = begin_file(&fd);

	store_begin(host->store, STORE_READ);
	merge_with_evidence(store, host->store, filter, binaries, &(struct absorbed){ 0 });
	fake_commit(host);
	return seal(store, fd);
}

/* As one `profctl merge` does it. */
static inline struct absorbed merge_into(struct store *store, const int *files, size_t count)
{
	CLEANUP(closep) int fd = -1;
	struct merging merging = { begin_file(&fd), .scratch_fd = -1 };
	struct absorbed sum = { 0 };
	struct error err;

	for (size_t i = 0; i < count; i++)
		fake_check(merging_add_file(&merging, files[i], "snapshot", &err), &err);
	store_merge_all(store, merging.staging, &sum);
	fake_check(store_end(merging.staging, &err), &err);
	store_free(merging.staging);
	map_clear(&merging.sound_blobs);
	return sum;
}

static inline void store_sample_marks(void *store, const struct evidence_key *key, struct stored_record *record)
{
	store_put_sample_marks(store, key, &record->marks, record->version);
}

/* Makes evidence of the samples, so that they can be rolled up. */
static inline void fake_update_evidence(const struct fake_host *host)
{
	store_begin(host->store, STORE_WRITE);

	CLEANUP(row_ids_clear) struct row_ids ids = store_sighted_binaries(host->store);
	vec_each(id, &ids)
		evidence_each_updated(host->store, *id, store_sample_marks, host->store);
	fake_commit(host);
}

/* While the daemon runs, so that the backup holds the beginning of lines and runs that go on. */
static inline void fake_back_up(const struct fake_host *host, struct bytes *backup)
{
	store_truncate_log(host->store);
	backup->count = 0;
	assert_int_equal(pread_file(host->store->lock_fd, GIB, backup), 0);
}

/* From a backup, unless that is NULL. */
static inline void fake_restart_as(struct fake_host *host, const char *path, const struct bytes *backup, const char *id,
				   const char *name)
{
	const int64_t clock_error_ns = host->clock_error_ns;

	fake_host_close(host);
	if (backup) {
		CLEANUP(closep) int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

		assert_int_equal(write_all(fd, backup->items, backup->count), 0);
	}
	fake_host_open_as(host, path, id, name);
	host->clock_error_ns = clock_error_ns;
}

static inline void fake_restart(struct fake_host *host, const char *path, const struct bytes *backup)
{
	fake_restart_as(host, path, backup, "id", "name");
}
