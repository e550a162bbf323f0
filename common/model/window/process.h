/*
 * Who a sample belongs to: a process, for a stretch of its life in which it has one name, program, user and cgroup.
 * A change starts a new stretch, so earlier samples keep what they had. Reference-counted, so that it outlasts the
 * process until its counts are stored.
 */
#pragma once

#include "common/model/container.h"
#include "common/model/window/image.h"

#define COMM_SIZE 16
/* /proc counts start times in hundredths of a second on every architecture we run on. */
#define NS_PER_TICK (10 * NS_PER_MS)

/* What only /proc can tell. */
struct process_facts {
	bool known;
	uint64_t start_ticks;	     /* since boot */
	int64_t uid;		     /* -1 if unknown */
	char *cgroup;		     /* or NULL */
	struct container *container; /* or NULL */
};

/* What all the stretches of a process share, and what its descendants remember of it. */
struct lineage;

struct process {
	int32_t pid;
	uint64_t start_ticks; /* may be a little late, when it comes from the time of a FORK record */

	/* Collector thread only. */
	uint64_t born_ns; /* the time of the record of its fork or first exec, or 0 */
	char comm[COMM_SIZE];
	struct image *executable; /* a reference, or NULL */

	atomic_bool outdated; /* /proc has since shown another user or cgroup */

	/* Through the functions below. */
	atomic_uint references;
	struct lineage *lineage;
	unsigned execs; /* before this stretch */
	struct process_facts facts;
};

struct process *process_new(int32_t pid, uint64_t start_ticks);
/* Call it before another thread knows of the process. */
void process_set_parent(struct process *process, const struct process *parent);
/* The next stretch, with the same name and program and no facts yet. */
struct process *process_continue(const struct process *process, bool by_exec);
struct process *process_ref(struct process *process);
void process_unref(struct process *process);
DEFINE_CLEANUP(struct process *, process_unref)

/* Whether a process that /proc shows with this start time is this one, and not a later owner of its PID. */
bool process_started_at(const struct process *process, uint64_t start_ticks);

/* The rest may be called on any thread. */
/* Whether an exec has ended this stretch, so that /proc now describes a later one. */
bool process_has_execed(const struct process *process);
/* " PID:START_TICKS" for each ancestor, the parent first. Beyond 64, those in the middle are left out. Free it. */
char *process_ancestors(const struct process *process);

/* A copy; clear it. The start time is fixed, for all stretches, by the first call of this or the next. */
struct process_facts process_get_facts(struct process *process);
/* Copies them. A stretch keeps the first facts that it gets, and other ones mark it as outdated. */
void process_set_facts(struct process *process, const struct process_facts *facts);
bool process_has_facts(const struct process *process);
void process_facts_clear(struct process_facts *facts);

/* The innermost service or scope in a cgroup's path, or NULL. Takes NULL. The caller frees it. */
char *cgroup_unit(const char *cgroup);
