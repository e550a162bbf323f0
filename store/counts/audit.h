/* What the checks read. Of a filter they heed everything but unit, cgroup and comm. */
#pragma once

#include "store/counts/read.h"

/* [{start_ns, end_ns, frequency_hz, samples, branches}] for each window in which the filter's binary has counts. */
json_t *store_audit_windows(struct store *store, const struct store_filter *filter);
/* {kept, lost, dropped, throttled}, of all binaries, in the windows in which the filter finds counts. */
json_t *store_audit_losses(struct store *store, const struct store_filter *filter);
/* [{day, stored, summed}] for the binary's days whose total of samples is not the sum of their chunks. */
json_t *store_audit_days(struct store *store, const struct store_filter *filter);
