/*
 * The BPF programs that run when a probe is hit, and the memory that they write. That memory is the record. The wake-up
 * only wakes a thread to read it, so a full queue loses no hit. Reading takes no system call; any thread may.
 */
#pragma once

#include "collector/probes/bpf/calls.h"
#include "collector/probes/probe.h"
#include "collector/probes/tracefs/layout.h"

/* What the finisher program checks of one probe. */
struct probe_check {
	uint64_t vaddr, missing;
};

/* What a process has at its starter: a breakpoint and some code. Its forks have the same, and no other process does. */
struct starter_code {
	uint64_t address, bytes;
	uint64_t pid; /* as in a probe_event */
};

/* A power of two. */
#define LATEST_STARTS 32

struct recorder {
	const struct uprobe_layout *layout; /* if the programs are for trace events and Linux 5.10; or NULL */
	int array_fd, checks_fd, starts_fd, turns_fd, cookies_fd;
	int entry_program, starter_program, finisher_program, signal_program, attach_program;
	struct bpf_queue wakeup, events; /* `events` carries struct probe_event */
	uint64_t *words;
	const volatile struct starter_code *starts; /* the latest, in no order */
	struct probe_check *checks;
	size_t probes, shards;
	size_t batches, batch_size; /* one run of the finisher program checks one batch of the probes */
};

/* 0 or -errno. Close it even if this fails. */
int recorder_open(struct recorder *recorder, const struct probe_places *sites, size_t shards,
		  const struct uprobe_layout *layout);
void recorder_close(struct recorder *recorder);

/* What the finisher program must be given, once for each batch, with a probe at that address. */
uint64_t recorder_finisher_cookie(uint64_t vaddr, size_t batch);
/* What the entry program must be given with a probe. */
uint64_t recorder_cookie(const struct recorder *recorder, size_t shard, size_t position);
/* A trace event has no cookies, so this gives the program the one for a probe that is about to be set. 0 or -errno. */
int recorder_give_cookie(struct recorder *recorder, int program, uint64_t offset, uint64_t cookie);

/* Monotonic, or 0 if there was none. It is written before any count rises. */
int64_t recorder_first_hit_ns(const struct recorder *recorder, size_t position);
uint64_t recorder_shard_traps(const struct recorder *recorder, size_t shard);

enum recorder_count {
	RECORDED_STARTS,
	RECORDED_HITS,	 /* first hits */
	RECORDED_TRAPS,	 /* all hits; it rises after the shard's count */
	RECORDED_CHECKS, /* rises after a probe may have been found missing */
	RECORDED_STRAYS, /* hits whose cookie was not found */
	RECORDED_COUNTS,
};

uint64_t recorder_count(const struct recorder *recorder, enum recorder_count count);
/* The position of the first hit with that number, from 0; or SIZE_MAX while it is being written. Not with a layout. */
size_t recorder_logged_hit(const struct recorder *recorder, uint64_t number);
/* Asks for one wake-up when the count of traps reaches that. None comes if it is due already. */
void recorder_ask_wakeup(struct recorder *recorder, uint64_t traps);
bool recorder_wakeup_is_due(const struct recorder *recorder);

/* Whether a process was ever found without a breakpoint there, for whatever reason. */
bool recorder_was_missing(const struct recorder *recorder, size_t position);
void recorder_note_missing(struct recorder *recorder, size_t position);
