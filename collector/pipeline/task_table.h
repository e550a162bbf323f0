/*
 * The processes of one machine and their mappings, kept current by records in time order.
 * Live rings and recordings both feed it; the hooks are all that differs. One thread only.
 */
#pragma once

#include "collector/pipeline/addr_space.h"
#include "collector/pipeline/perf_record.h"
#include "common/base/map.h"
#include "common/model/window/process.h"

struct address_range {
	uint64_t start, end;
};

struct task {
	struct process *process; /* a reference to its present stretch */
	int32_t parent_pid;
	struct addr_space space;
	struct map threads;
	struct map thread_names; /* by thread id, of those that are not named as the process is */
	bool exited;
	bool has_jit; /* it has mapped code without a file */
	uint64_t exited_ns;
	bool stale;	       /* records about it may have been lost */
	uint64_t next_scan_ns; /* an unmapped sample causes no rescan before this */
	uint64_t rest_ns;      /* there is no rescan at all before this, as it has very many mappings */
	struct map names;      /* the hashes of those that it has taken since its exec */
	char first_name[COMM_SIZE];

	/* For collector/live/task_facts.h. */
	struct process *inspected; /* a reference to the last stretch, its own or an ancestor's, that was looked up */
	uint64_t facts_serial;	   /* the window in which this stretch was, or 0 */
	uint64_t samples, checked_samples, sampled_ns;

	/* For task_prune(). */
	VEC(struct address_range) code; /* as /proc listed it at `listed_ns`; mostly empty */
	uint64_t listed_ns;
	size_t proven_mappings; /* how many it had when they were last compared with /proc */

	/* Where its last sample outside any mapping was counted, as in struct mapping. */
	struct series *series;
	uint64_t window_serial;
};

struct task_table;

struct task_hooks {
	/* A new reference to the image behind a mapping of a file. `main_program` if it is the first since exec. */
	struct image *(*image_for)(void *context, const struct perf_record *record, bool main_program);
	/* The rest may be NULL. */
	/* A record has put this mapping in place. */
	void (*mapped)(void *context, struct task *task, int32_t tid, const struct mapping *mapping);
	void (*execed)(void *context, struct task *task);
	/* Brings the task up to date from /proc. Returns it, or the task that has taken over its PID. */
	struct task *(*scan)(void *context, struct task *task);
	void *context;
};

struct task_table {
	struct task_hooks hooks;
	int64_t boot_offset_ns; /* added to a record's time, gives the time since boot */
	struct map tasks;	/* by PID */
	struct task *last_found;
	VEC(int32_t) exited; /* PIDs waiting out their grace period */
	uint64_t now_ns, next_reap_ns;
	uint64_t dropped_mappings; /* over the limit */
	struct image *vdso, *anonymous;
};

void task_table_init(struct task_table *table, const struct task_hooks *hooks);
void task_table_clear(struct task_table *table);

/* MMAP, COMM, FORK, EXIT and GAP. */
void task_table_apply(struct task_table *table, const struct perf_record *record);
/* Creates the task if it is unknown, and scans it if it is new or stale. Valid until the next record. */
struct task *task_table_get(struct task_table *table, int32_t pid);
struct task *task_table_find(const struct task_table *table, int32_t pid);
/* Frees the tasks whose last thread ended a while before `now_ns`. */
void task_table_reap(struct task_table *table, uint64_t now_ns);

/* Starts a new stretch of the process, so that the samples so far keep their name, program, user and cgroup. */
void task_continue(struct task *task, bool by_exec);
/* The name for its samples from now on. */
void task_rename(struct task *task, const char *comm);

/* Borrowed until the next record. */
const char *task_thread_name(const struct task *task, int32_t tid);

/* For the scan hook. */
void task_name_thread(struct task *task, int32_t tid, const char *name);
struct task *task_table_replace(struct task_table *table, int32_t pid, uint64_t start_ticks);
void task_table_insert(struct task_table *table, struct task *task, const struct mapping *mapping);
void task_table_mark_exited(struct task_table *table, struct task *task);
void task_add_thread(struct task *task, int32_t tid);
void task_set_executable(struct task *task, struct image *image);
