/* What a plan is made from, and what it holds. */
#pragma once

#include <linux/perf_event.h>

#include "collector/live/pmu/cpu_list.h"

/* The machine, as far as a plan depends on it. Tests pass their own. */
struct pmu_host {
	const char *sysfs; /* "/sys" */
	/* Opens the event on `cpu` for the target that will be sampled and closes it again. 0 or -errno. */
	int (*try_open)(void *context, const struct perf_event_attr *attr, int cpu);
	/* How often the event occurs in a second of work on this thread; 0 if it cannot be counted. */
	uint64_t (*measure)(const struct perf_event_attr *attr);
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
	struct perf_event_attr branch_attr; /* a second event, which takes branch stacks */
	const char *branch_hardware;	    /* "Intel LBR"; NULL without branch stacks */
	unsigned branch_depth;		    /* entries in a stack; 0 without branch stacks, or if sysfs does not tell */
};

struct pmu_plan {
	char event[128];	/* the same on every PMU, because one event on two core types is one event */
	char branch_event[128]; /* the same as `event`, except on AMD BRS */
	bool kernel;		/* false where only user space may be sampled */
	bool branches;		/* every PMU has a `branch_attr` */
	/*
	 * How often a hardware event occurs on a busy CPU, from which its fixed period follows: one for all core types.
	 * 0 for a software event, whose period the kernel chooses.
	 */
	uint64_t events_per_second;
	bool rate_is_guessed; /* it depends on the program, and has to be measured as it runs */
	VEC(struct pmu_choice) choices;
	struct strings reasons; /* a sentence for each step down, for `profctl status` */
};
