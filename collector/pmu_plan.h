/*
 * Chooses what to sample with on each PMU, by trial opens. Runs once before collection, on any one thread.
 */
#pragma once

#include <linux/perf_event.h>

#include "collector/cpu_list.h"
#include "common/error.h"

/* The machine, as far as a plan depends on it. Tests pass their own. */
struct pmu_host {
	const char *sysfs; /* "/sys" */
	/* Opens the event on `cpu` for the target that will be sampled and closes it again. 0 or -errno. */
	int (*try_open)(void *context, const struct perf_event_attr *attr, int cpu);
	void *context;
	const char *procfs; /* NULL for "/proc" */
};

enum branch_policy {
	BRANCHES_OFF,
	BRANCHES_AUTO, /* wherever every core type records them */
	BRANCHES_ON,   /* or fail */
};

struct pmu_request {
	const char *event; /* a libpfm4 name, or NULL for the best one */
	uint64_t frequency_hz;
	/* What the sampler needs in every event (sample_type, clock, inherit), so that trials are true to life. */
	struct perf_event_attr base;
	enum branch_policy branches;
};

struct pmu_choice {
	char name[64];	      /* "cpu", "cpu_atom", "armv8_pmuv3_0", "software" */
	struct cpu_list cpus; /* offline ones included, unless sysfs does not tell their core type */
	struct perf_event_attr attr;
	const char *branch_hardware; /* "Intel LBR"; NULL without branch stacks */
	unsigned branch_depth;	     /* entries in a stack; 0 without branch stacks, or if sysfs does not tell */
};

struct pmu_plan {
	char event[128]; /* the same on every PMU, because one event on two core types is one event */
	bool kernel;	 /* false where only user space may be sampled */
	bool branches;	 /* samples carry branch stacks, on every PMU */
	VEC(struct pmu_choice) choices;
	VEC(char *) reasons; /* a sentence for each step down, for `profctl status` */
};

/*
 * A failure names the refusal and its remedy; -ESRCH says that the target is gone. An event that the user named is
 * never replaced by another. Every online CPU is in exactly one choice.
 */
int pmu_plan_make(const struct pmu_host *host, const struct pmu_request *request, struct pmu_plan *ret,
		  struct error *err);
void pmu_plan_set_frequency(struct pmu_plan *plan, uint64_t frequency_hz);
void pmu_plan_clear(struct pmu_plan *plan);
