/*
 * Chooses what to sample with on each PMU, by trial opens. Runs once before collection, on any one thread.
 */
#pragma once

#include "collector/live/pmu/plan_rate.h"
#include "common/base/error.h"

/*
 * A failure names the refusal and its remedy; -ESRCH says that the target is gone. An event that the user named is
 * never replaced by another. Every online CPU is in exactly one choice.
 */
int pmu_plan_make(const struct pmu_host *host, const struct pmu_request *request, struct pmu_plan *ret,
		  struct error *err);
/* The entries in the deepest stack, or a guess; 0 without branch stacks. */
unsigned pmu_plan_branch_depth(const struct pmu_plan *plan);
void pmu_plan_clear(struct pmu_plan *plan);
