/*
 * One-shot probes on one file, in every process that maps it now or later. A thread of the set's own lifts each
 * probe after its first hit, with no blind gap for the others. Every breakpoint ends with the process.
 * No child inherits a probe. While a set is armed this process does not stay stopped or frozen: see deadman.h.
 * If it runs the file's code too, its hits count like any other's. Whoever maps the file MAP_PRIVATE, even to read it,
 * sees the breakpoints. One thread at a time may call these.
 */
#pragma once

#include "collector/probes/probe.h"
#include "collector/probes/probe_access.h"

struct probe_set;

/* Every probe that the kernel accepts is in place when this returns; the starter's is set last. */
int probe_set_new(const struct probe_request *request, struct probe_set **ret, struct error *err);
/* Lifts every probe, in parallel, and waits. The results stay readable and final. */
void probe_set_disarm(struct probe_set *set);
/* The same without the wait, so that several sets can be lifted side by side. */
void probe_set_begin_disarm(struct probe_set *set);
void probe_set_free(struct probe_set *set);

/*
 * 0 unless the set gave up and lifted its probes by itself; then the error says why. `ret_since_ns` is the monotonic
 * time up to which every PROBE_ARMED site was watched. Ask before counting any time as watched.
 */
int probe_set_failure(const struct probe_set *set, int64_t *ret_since_ns, struct error *err);

enum probe_state {
	PROBE_ARMED,
	PROBE_HIT,
	PROBE_REFUSED,
	PROBE_LOST, /* not hit, but some process was found without it */
};

/* By position in the request. It shows every hit made before the call. `ret_hit_ns` is monotonic, and may be NULL. */
enum probe_state probe_set_state(const struct probe_set *set, size_t position, int64_t *ret_hit_ns);

DEFINE_VEC(probe_positions, size_t)

/* How much of a set's news someone has had. Zero it for each set. */
struct probe_cursor {
	uint64_t hits, checks;
};

/*
 * Appends the positions of all probes that were hit or lost since the last call, and perhaps others. It goes through
 * every probe only after a process has done so itself, or was found without one.
 */
void probe_set_list_changes(const struct probe_set *set, struct probe_cursor *cursor, struct probe_positions *changed);

/* The request's. */
const struct probe_places *probe_set_sites(const struct probe_set *set);
/* The file offset of a probe that is in place now, or 0 if there is none. */
uint64_t probe_set_any_offset(const struct probe_set *set);
bool probe_set_has_starter(const struct probe_set *set);
bool probe_set_has_finisher(const struct probe_set *set);

struct load_subject;

/*
 * Lifting a probe sets its neighbours anew, which would hide that a process had lost them. So from now on they are
 * first looked for in the latest processes that started or were noted. `subject` must outlive the set.
 */
void probe_set_guard_losses(struct probe_set *set, const struct load_subject *subject);
void probe_set_note_load(struct probe_set *set, int32_t tid, uint64_t bias);

/*
 * Notes as missing the armed probes at the positions from `first` up to `end` that a thread's process lacks in its load
 * of the file at that bias. It reads only pages that should hold one. False if it has no such load.
 */
bool probe_set_audit_load(int32_t tid, uint64_t bias, const struct load_subject *subject, struct probe_set *set,
			  size_t first, size_t end);

struct probe_counts {
	uint64_t hits;	 /* probes that were hit */
	uint64_t traps;	 /* all hits, repeated ones included, without the starter's */
	uint64_t starts; /* hits of the starter */
	uint64_t armed;	 /* probes in place now; 0 once the set is lifted */
};

struct probe_counts probe_set_counts(const struct probe_set *set);

/* Readable when an event is waiting. A flood of them loses some, but not the count of starts. */
int probe_set_event_fd(const struct probe_set *set);
bool probe_set_next_event(struct probe_set *set, struct probe_event *ret);
