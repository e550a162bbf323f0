/* The part of the selector that names processes by PID or cgroup. */
#pragma once

#include "store/counts/read.h"
#include "worker/query.h"

/* The filter's host must be set. Fails, with the next step, if none of the PIDs has samples. */
int selector_read_processes(struct query *query, struct store_filter *filter, struct error *err);
