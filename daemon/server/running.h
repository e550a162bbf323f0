/* The programs that a selector's processes are running now. An idle process has no sample to say so. */
#pragma once

#include "common/base/io.h"
#include "common/base/wire/json.h"

/* An array with one PID for each executable file of the processes that fit pid, unit, cgroup and comm. */
json_t *running_programs(const json_t *params);
/* The start time, in ticks, of each of the selector's PIDs that is running. The keys are the PIDs. */
json_t *running_start_times(const json_t *params);
/* For a worker that asks: opens the executable of the process `want.pid`, if that is among `pids`. */
void running_provide(const json_t *pids, const json_t *want, struct fd_list *files);
