/* Who a sample belongs to. Reference-counted, so that it outlasts the process until its counts are stored. */
#pragma once

#include "collector/image.h"

#define COMM_SIZE 16
/* /proc counts start times in hundredths of a second on every architecture we run on. */
#define NS_PER_TICK (10 * NS_PER_MS)

/* What only /proc can tell. */
struct process_facts {
	bool known;
	uint64_t start_ticks; /* since boot */
	int64_t uid;	      /* -1 if unknown */
	char *cgroup;	      /* or NULL */
};

struct process {
	int32_t pid;
	uint64_t start_ticks; /* may be a little late, when it comes from the time of a FORK record */

	/* Collector thread only. */
	char comm[COMM_SIZE];
	struct image *executable;  /* a reference, or NULL */
	uint64_t inspected_serial; /* the last window in which it was looked up */

	atomic_uint references;
	struct process_facts facts; /* through the two functions below */
};

struct process *process_new(int32_t pid, uint64_t start_ticks);
struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/* Whether a process that /proc shows with this start time is this one, and not a later owner of its PID. */
bool process_started_at(const struct process *process, uint64_t start_ticks);

/* Any thread. Both copy; clear what you get. The start time is fixed by the first call of either. */
struct process_facts process_get_facts(struct process *process);
void process_set_facts(struct process *process, const struct process_facts *facts);
bool process_has_facts(const struct process *process);
void process_facts_clear(struct process_facts *facts);
