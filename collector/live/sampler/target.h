/* What is sampled (the host, cgroups or processes), and the events attached to it. */
#pragma once

#include <linux/perf_event.h>

#include "collector/live/procfs.h"
#include "common/base/io.h"

struct target {
	struct id_list pids;	   /* as named; each stands for its descendants too */
	VEC(uint64_t) start_ticks; /* of each of those, to tell it from a later owner of its PID */
	struct strings cgroups;	   /* directories, none inside another */
	struct fd_list cgroup_fds;
};

int target_init(struct target *target, const struct id_list *pids, const struct strings *cgroups, struct error *err);
void target_clear(struct target *target);

/*
 * What perf_event_open() takes as its pid: each cgroup's descriptor, -1, or each thread of the named processes and of
 * their descendants, once. `known` may be NULL, or adds descendants that have lost their parent.
 */
void target_list_handles(const struct target *target, const struct id_list *known, struct id_list *handles);
/* Whether sampling can go on without a handle that was refused, as it is only a descendant's. */
bool target_can_spare(const struct target *target, int32_t handle);
/* An event that counts nothing, with the clock that every event of a ring must share. */
struct perf_event_attr target_dummy_attr(void);
/* A descriptor or -errno. */
int target_open_event(const struct target *target, const struct perf_event_attr *attr, int32_t handle, int cpu);
/* The same for any process, or with PERF_FLAG_PID_CGROUP for any cgroup. */
int perf_open(const struct perf_event_attr *attr, int32_t pid, int cpu, unsigned long flags);
/* Where the perf_event controller is mounted, or NULL. Free it. */
char *perf_cgroup_mount(void);

/* A sentence about the descendants that we may not sample, or NULL. Free it. */
char *target_note_refused(const struct target *target);
/* Turns a refusal into one that names the owner, if a named process is another user's. */
int target_explain_refusal(const struct target *target, struct error *err);

void target_list_processes(const struct target *target, struct id_list *pids);
static inline bool target_is_host(const struct target *target)
{
	return !target->pids.count && !target->cgroups.count;
}

/* Whether the process is one of those, or descends from one that was named. Any thread. */
bool target_covers(const struct target *target, int32_t pid);
