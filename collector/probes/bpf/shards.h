/*
 * The links that hold a file's probes. A link cannot be changed, so probes are split by address into shards of one
 * link each, and a probe is lifted by linking the rest of its shard anew. That costs about 8 µs for each probe of the
 * shard and each process, so a shard whose code runs is split, and the cold ones stay as they are. One thread arms and
 * lifts all, while another may relink the shards that are ready.
 */
#pragma once

#include <stdatomic.h>

#include "collector/probes/bpf/closer.h"
#include "collector/probes/bpf/keeper.h"
#include "collector/probes/bpf/recorder.h"
#include "collector/probes/tracefs/links.h"
#include "common/base/error.h"

#define SHARDS_PER_KEEPER 96
#define MAX_KEEPERS 42

struct shard {
	size_t first, end;    /* positions */
	atomic_int link;      /* in the table of the shard's keeper; or -1 */
	atomic_size_t probes; /* in that link */
	uint64_t traps;	      /* the shard's count when none of those was known to be hit */
	int64_t due_ns;	      /* the disarmer's */
};

struct shards {
	int file_fd;
	struct probe_places sites, finishers;
	uint64_t starter_offset;
	bool *refused; /* final once armed */
	bool *lost;    /* set by shards_keep_losses() */
	size_t refusals, searches;
	struct shard *items; /* in no order */
	size_t capacity;
	atomic_size_t count, ready; /* the first `ready` are armed */
	struct keeper keepers[MAX_KEEPERS];
	int starter_link, signal_link, attach_link, finisher_links[MAX_FINISHERS];
	size_t finisher_count; /* those that the kernel took */
	struct recorder recorder;
	struct closer closer;
	struct trace_links trace_links; /* in place of BPF links, if the recorder has a layout */
};

/* Sets no probe yet, and borrows the request's descriptor until shards_lift(). Close them even if this fails. */
int shards_open(struct shards *shards, const struct probe_request *request, const struct uprobe_layout *layout,
		struct error *err);
void shards_close(struct shards *shards);

/* Calls `step` before each shard. */
int shards_arm(struct shards *shards, void (*step)(void *context), void *context, struct error *err);
/* Whether the shard's link has a probe that was hit. If not, the traps so far are settled. */
bool shards_have_hit(struct shards *shards, size_t index);
/* Lifts those probes, and with `is_hot` splits the shard if there is room. If it fails, the old link is still there. */
int shards_relink(struct shards *shards, size_t index, bool is_hot, struct error *err);
/* Notes which probes were found missing while they should have been in place. Call it before lifting. */
void shards_keep_losses(struct shards *shards);
/* Starts to close every link. */
void shards_lift(struct shards *shards);
/* Waits for that, and ends the keepers. */
void shards_wait_until_lifted(struct shards *shards);
