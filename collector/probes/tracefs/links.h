/*
 * What a uprobe_multi link does, made of a trace event with many probes and two perf events on it. The anchor keeps the
 * event registered and holds the BPF program, but belongs to a thread that has ended, so it sets no breakpoint. The
 * switch is for all processes: opening and closing it writes and removes the breakpoints without a wait.
 *
 * Closing an anchor takes grace periods under a lock that all trace events share. So a thread does it later, when no
 * link has been made or closed for a while. Call these only where no child can inherit the descriptors.
 */
#pragma once

#include "common/base/map.h"

/* The links of one descriptor table. Zero it. Any thread that has that table. */
struct trace_links {
	struct map by_switch;
};

/* The switch's descriptor, or -errno. One offset that the kernel refuses fails them all. */
int trace_link_open(struct trace_links *links, int program_fd, const char *path, const uint64_t *offsets, size_t count);
/* The breakpoints are gone when it returns. A negative link is ignored. */
void trace_link_close(struct trace_links *links, int link);
/* Waits until all closed links are deleted. Before that, the kernel swallows a debugger's breakpoint at their probes.
 */
void trace_links_finish(void);
