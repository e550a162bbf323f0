/*
 * Has the kernel act if a thread that others depend on stops coming by: it continues this process, in case it was
 * stopped, and some seconds later kills it, which also works under a debugger and in a frozen cgroup.
 */
#pragma once

#include <time.h>

#include "common/base/error.h"

struct deadman {
	timer_t continuing, killing;
};

/* Nothing happens until the first deadman_expect(). */
int deadman_open(struct deadman *deadman, struct error *err);
void deadman_close(struct deadman *deadman);
/* Promises the next call within that time. */
void deadman_expect(struct deadman *deadman, int64_t within_ns);
/* The same for a step that may take long: the process is continued meanwhile, and killed only after it. */
void deadman_allow(struct deadman *deadman, int64_t within_ns);
