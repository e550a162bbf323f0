/*
 * The BPF programs that run when a probe is hit, and the memory that they write. That memory is the record. The bell
 * only wakes a thread to read it, so a full queue loses no hit. Reading takes no system call; any thread may.
 */
#pragma once

#include "collector/probes/bpf_calls.h"
#include "collector/probes/probe_set.h"

/* The bell rings for each first hit, and once in this many traps of a shard. A power of two. */
#define TRAPS_PER_BELL 32

struct recorder {
	int array_fd, entry_program, starter_program;
	struct bpf_queue bell, starts; /* `starts` carries struct probe_start */
	const uint64_t *words;
	size_t probes, shards;
};

/* 0 or -errno. Close it even if this fails. */
int recorder_open(struct recorder *recorder, size_t probes, size_t shards);
void recorder_close(struct recorder *recorder);

/* What the entry program must be given with a probe. */
uint64_t recorder_cookie(const struct recorder *recorder, size_t shard, size_t position);

/* Monotonic, or 0 if there was none. It is written just before the shard's hits rise. */
int64_t recorder_first_hit_ns(const struct recorder *recorder, size_t position);
uint64_t recorder_hits(const struct recorder *recorder, size_t shard);
uint64_t recorder_traps(const struct recorder *recorder, size_t shard);
uint64_t recorder_starts(const struct recorder *recorder);
