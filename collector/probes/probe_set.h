/*
 * One-shot entry probes on one file, in every process that maps it now or later. A thread of the set's own lifts each
 * probe after its first hit, with no blind gap for the others. Nothing is pinned, so all ends with the process.
 * No child inherits a probe. While a set is armed this process does not stay stopped: it gets SIGCONT within 5 s.
 * If it runs the file's code too, its hits count like any other's. Whoever maps the file MAP_PRIVATE, even to read it,
 * sees the breakpoints. One thread at a time may call these.
 */
#pragma once

#include "common/error.h"

struct probe_set;

/* 0 if this process can set probes. Otherwise the error names the cause and the remedy. */
int probes_check(struct error *err);

struct probe_request {
	int fd;			 /* of the file; borrowed for the call */
	const uint64_t *offsets; /* proven function starts as file offsets, ascending, each once */
	size_t count;
	uint64_t starter_offset; /* gets a probe that is never lifted and tells of each start; 0 for none */
	size_t processes;	 /* that have the file loaded now: it decides the size of a shard */
};

/* Every probe that the kernel accepts is in place when this returns; the starter's is set last. */
int probe_set_new(const struct probe_request *request, struct probe_set **ret, struct error *err);
/* Lifts every probe, in parallel, and waits. The results stay readable and final. */
void probe_set_disarm(struct probe_set *set);
/* The same without the wait, so that several sets can be lifted side by side. */
void probe_set_begin_disarm(struct probe_set *set);
void probe_set_free(struct probe_set *set);

/*
 * 0 unless the set gave up and lifted its probes by itself; then the error says why. `ret_since_ns` is the monotonic
 * time up to which every PROBE_ARMED function was watched. Ask before counting any time as watched.
 */
int probe_set_failure(const struct probe_set *set, int64_t *ret_since_ns, struct error *err);

enum probe_state {
	PROBE_ARMED,
	PROBE_HIT,
	PROBE_REFUSED,
};

/* By position in the request. It shows every hit made before the call. `ret_hit_ns` is monotonic, and may be NULL. */
enum probe_state probe_set_state(const struct probe_set *set, size_t position, int64_t *ret_hit_ns);

struct probe_counts {
	uint64_t hits;	 /* probes that were hit; if it has not risen, no state has changed */
	uint64_t traps;	 /* all hits, repeated ones included, without the starter's */
	uint64_t starts; /* hits of the starter */
	uint64_t pages;	 /* of the file that hold a probe now: each costs every process a private copy */
	uint64_t armed;	 /* like `pages`, 0 once the set is lifted */
};

struct probe_counts probe_set_counts(const struct probe_set *set);

struct probe_start {
	int32_t pid;	 /* in our PID namespace; 0 if it is not known there */
	int64_t time_ns; /* monotonic */
};

/* Readable when a start is waiting. A flood of them loses some, but not their count. */
int probe_set_start_fd(const struct probe_set *set);
bool probe_set_next_start(struct probe_set *set, struct probe_start *ret);
