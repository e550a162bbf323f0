/* Which origins are one machine, and which of them is the one that answers the query. */
#pragma once

#include "store/counts/read.h"
#include "worker/query.h"

/* Any other machine goes by the id of one of its origins. */
#define THIS_MACHINE (-1)

struct origin_machine {
	int64_t origin_id, machine;
};

DEFINE_VEC(machines, struct origin_machine)

struct machines machines_read(const struct query *query);
int64_t machine_of(const struct machines *machines, int64_t origin_id);
/* Leaves one run for each binary and machine, by binary. Its `origin_id` is then the machine. */
void machines_join_runs(const struct machines *machines, struct last_runs *runs);
