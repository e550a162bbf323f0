/* Why the kernel refuses perf events, and what lifts the refusal. `procfs` is NULL for "/proc". */
#pragma once

#include "common/base/error.h"

/* Reads /proc/sys/kernel/NAME afresh. False if it is absent or not a number. */
bool kernel_setting(const char *procfs, const char *name, long *ret);

struct refusal {
	char cause[256];
	char remedy[384];
};

/* For the -errno with which even cpu-clock in user space was refused. */
struct refusal perf_access_explain(const char *procfs, int code);
/* For a caller who may sample user space but not the kernel. */
struct refusal perf_access_explain_kernel(const char *procfs);

/* The highest frequency that the kernel takes now, or LONG_MAX if it does not say. */
uint64_t perf_access_max_frequency(const char *procfs);
/* Fails if the kernel would refuse this frequency now. It lowers its limit by itself, so ask before each open. */
int perf_access_check_frequency(const char *procfs, uint64_t frequency_hz, struct error *err);

/* Over the whole host: a capability inside a user namespace does not count. */
bool is_capable(unsigned capability);
