/*
 * The links that hold a file's probes. A link cannot be changed, so probes are split by address into shards of one
 * link each, and a probe is lifted by linking the rest of its shard anew. That costs about 8 µs for each probe of the
 * shard and each process. One thread arms and lifts all, while another may relink the shards that are ready.
 */
#pragma once

#include <stdatomic.h>

#include "collector/probes/bpf/closer.h"
#include "collector/probes/bpf/recorder.h"
#include "common/base/error.h"

/* When the process is killed its links close one by one, at about 120 ms each. */
#define MAX_SHARDS 96

struct shard {
	size_t first, end; /* positions */
	atomic_int link;   /* or -1 */
	/* The shard's counts when the link was made. */
	uint64_t hits, traps;
};

struct shards {
	int file_fd;
	struct probe_places sites, finishers;
	uint64_t starter_offset;
	bool *refused; /* final once armed */
	bool *lost;    /* set by shards_keep_losses() */
	size_t count, searches;
	struct shard items[MAX_SHARDS];
	atomic_size_t ready; /* the first so many are armed */
	int starter_link, signal_link, attach_link, finisher_links[MAX_FINISHERS];
	size_t finisher_count; /* those that the kernel took */
	struct recorder recorder;
	struct closer closer;
};

/* Sets no probe yet, and borrows the request's descriptor until shards_lift(). Close them even if this fails. */
int shards_open(struct shards *shards, const struct probe_request *request, struct error *err);
void shards_close(struct shards *shards);

/* Calls `step` before each shard. */
int shards_arm(struct shards *shards, void (*step)(void *context), void *context, struct error *err);
/* Lifts the probes of one shard that have been hit. If it fails, the old link is still in place. */
int shards_relink(struct shards *shards, size_t index, struct error *err);
/* Notes which probes were found missing while they should have been in place. Call it before lifting. */
void shards_keep_losses(struct shards *shards);
/* Starts to close every link; the closer tells when that is done. */
void shards_lift(struct shards *shards);
