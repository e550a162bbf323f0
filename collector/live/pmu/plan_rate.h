/* The fixed periods of a plan's hardware events. */
#pragma once

#include "collector/live/pmu/event_name.h"
#include "collector/live/pmu/plan_types.h"

/* Sets `events_per_second` and `rate_is_guessed`. */
void pmu_plan_estimate_rate(struct pmu_plan *plan, const struct pmu_host *host, const struct cpu_list *online,
			    const struct event_spec *event);

void pmu_plan_set_frequency(struct pmu_plan *plan, uint64_t frequency_hz);
void pmu_plan_set_branch_frequency(struct pmu_plan *plan, uint64_t frequency_hz);
/* Of a hardware event. */
uint64_t pmu_plan_period(const struct pmu_plan *plan, uint64_t frequency_hz);
/* The events that a branch stack stands for, if stacks are taken at that rate for one part in `spacing` of the time. */
uint64_t pmu_plan_branch_weight(const struct pmu_plan *plan, uint64_t frequency_hz, uint64_t spacing);
