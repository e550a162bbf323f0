/* Reads single facts from /proc. A process may be gone at any moment: that is a result, not an error. */
#pragma once

#include "common/base/vec.h"
#include "common/model/window/process.h"

struct procfs_stat {
	char comm[COMM_SIZE];
	char state;
	int32_t parent_pid;
	uint64_t start_ticks;
	uint64_t stack_start; /* chosen at each exec and kept by forks; 0 if we may not see it */
	bool execed;	      /* since it was forked */
};

/* `text` is the content of /proc/PID/stat, in which a process chooses its own name. */
bool procfs_parse_stat(const char *text, struct procfs_stat *ret);
bool procfs_read_stat(int32_t pid, struct procfs_stat *ret);
/* False if the process is gone or its PID has a new owner. */
bool procfs_read_facts(const struct process *process, struct process_facts *ret);
/* Its cgroup's path, or NULL if it is gone. The caller frees it. */
char *procfs_read_cgroup(int32_t pid);
/* The process that a thread belongs to, or 0. */
int32_t procfs_process_of(int32_t tid);

/* The number after `name` in /proc/PID/status, in that base; or 0. */
uint64_t procfs_status_number(int32_t pid, const char *name, int base);

struct procfs_call {
	long number; /* of the system call, or -1 */
	uint64_t arguments[3];
	uint64_t sp, pc;
};

/* Where a thread is blocked. -EBUSY while it runs. */
int procfs_read_call(int32_t tid, struct procfs_call *ret);

DEFINE_VEC(id_list, int32_t)

/* Append ids in the order /proc lists them. */
void procfs_list_processes(struct id_list *pids);
void procfs_list_threads(int32_t pid, struct id_list *tids);
/* Those of all its threads. */
void procfs_list_children(int32_t pid, struct id_list *pids);
/* The members of a cgroup and of those below it. */
void procfs_list_cgroup(const char *directory, struct id_list *pids);

/* Added to CLOCK_MONOTONIC, gives the time since boot: the time spent suspended. */
int64_t procfs_boot_offset_ns(void);
/* How far KASLR moved the kernel from where it was linked. False if the addresses are hidden from us. */
bool procfs_kernel_slide(uint64_t *ret);

/* The memory of a thread's process as it is now; an exec cuts it off. A descriptor or -errno. */
int procfs_open_memory(int32_t tid);
