/* What the checks read. They ignore a filter's unit, cgroup and comm. */
#pragma once

#include "store/counts/read.h"

struct audited_window {
	int64_t start_ns, end_ns;
	uint64_t frequency_hz, samples, branches;
};

DEFINE_ROWS(audited_windows, struct audited_window)

/* The windows in which the filter's binary has counts. */
struct audited_windows store_audit_windows(struct store *store, const struct store_filter *filter);

struct audited_losses {
	uint64_t kept, filtered, lost, dropped, throttled;
};

/* Of all binaries, in the windows in which the filter finds counts. */
struct audited_losses store_audit_losses(struct store *store, const struct store_filter *filter);

struct audited_day {
	int64_t day;
	uint64_t stored, summed;
};

/* Finds a day of the binary whose total of samples is not the sum of its chunks. */
bool store_audit_days(struct store *store, const struct store_filter *filter, struct audited_day *ret);
