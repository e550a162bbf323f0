/* The part of the selector that names processes by PID, cgroup or container. */
#pragma once

#include "common/model/selector.h"
#include "store/counts/read.h"
#include "worker/query.h"

int selector_parse_processes(const struct query *query, struct selector *selector, struct error *err);
/* Fails, with the next step, if none of the PIDs has samples. */
int selector_resolve_processes(struct query *query, const struct selector *selector, struct store_filter *filter,
			       struct error *err);
