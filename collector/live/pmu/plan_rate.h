/* The fixed periods of a plan's hardware events. plan.h declares the calls that others use. */
#pragma once

#include "collector/live/pmu/event_name.h"
#include "collector/live/pmu/plan.h"

/* Sets `events_per_second` and `rate_is_guessed`. */
void pmu_plan_estimate_rate(struct pmu_plan *plan, const struct pmu_host *host, const struct cpu_list *online,
			    const struct event_spec *event);
