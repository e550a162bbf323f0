/*
 * Learns a running process from /proc: at the start, when one turns up unannounced, and after lost records.
 * Collector thread only. It costs about as much as `cat /proc/PID/maps`.
 */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "collector/pipeline/task_table.h"

/* Lays the present mappings over the known ones. Returns the task, or the one that has taken over its PID. */
struct task *task_scan(struct task_table *table, struct task *task);

/*
 * Forgets code that has been unmapped, which the kernel does not report. Call it after draining the rings: one call
 * lists the code, and the next drops the rest, when no sample of it can be left in a ring. It looks only once the
 * mappings have doubled, so its cost keeps in step with their records; `thorough` makes it look after a few.
 */
void task_prune(struct task *task, bool thorough);

struct maps_line {
	struct mmap_record mmap;
	bool readable, writable, executable, shared;
};

/* One line of /proc/PID/maps. It changes `text`, and the path leads into it. */
bool task_scan_parse_line(char *text, struct maps_line *ret);
