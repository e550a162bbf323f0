/* The sampler's state, and how the events and rings of each CPU are opened, switched and closed. */
#pragma once

#include "collector/live/pmu/period_fit.h"
#include "collector/live/pmu/plan.h"
#include "collector/live/sampler/event_totals.h"
#include "collector/live/sampler/ring_set.h"
#include "collector/live/sampler/short_tasks.h"
#include "collector/live/sampler/stack_events.h"
#include "collector/live/sampler/target.h"

#define ONLINE_CPUS "devices/system/cpu/online"

/* The kinds of events. Each CPU has a ring for the first two, and for each of the next two that is in use. */
enum {
	CHANGES, /* first, so that no sample comes before what explains it */
	SAMPLES,
	BRANCHES,
	CALL_STACKS,
	/* At another rate or period than the first, these stand in for SAMPLES, which are then off. */
	STAND_INS,
	FINE,		  /* these stand in for either while the target starts tasks; see short_tasks.h */
	FINE_CALL_STACKS, /* and these for CALL_STACKS */
	EVENT_KINDS
};

struct cpu {
	int number;
	uint64_t life; /* the cpu_life() in which its events were opened; 0 if some are missing */
	struct fd_list events[EVENT_KINDS];
	uint64_t periods[EVENT_KINDS]; /* 0 where the kernel varies it */
	struct event_totals closed_samples, closed_branches;
	struct event_totals at_last_fit;
};

struct sampler {
	struct target target;
	struct pmu_plan plan;
	struct perf_event_attr changes_attr;
	VEC(struct cpu) cpus;  /* all that have been seen online */
	struct ring_set rings; /* `ring_kinds` for each of `cpus` */
	size_t ring_kinds;
	int ring_kind[CALL_STACKS + 1]; /* of each ring of a CPU */
	uint64_t ring_bytes, configured_hz, frequency_hz;
	bool stopped, takes_samples;

	struct short_tasks short_tasks;
	bool fine, just_switched;

	enum stack_policy stack_policy;
	struct perf_event_attr stack_layout;
	uint64_t stack_hz, fine_stack_hz; /* 0 unless those events are open */
	uint64_t lost_call_stacks;

	struct period_fit fit;
	bool refitted;
	int64_t fitted_ns;
	uint64_t taken_since_fit;

	struct cpu_list tickless; /* nohz_full */
	struct cpu_list online;
	int64_t hotplug_due_ns;
	bool hotplug_failing;

	/* The kernel tells of lost samples twice: late in a record, and on request where it can. */
	uint64_t lost_in_records, lost_when_asked, lost_delivered;
	uint64_t lost_changes, lost_stacks;
	bool overflowed;

	void (*deliver)(void *context, const struct perf_record *record);
	void (*deliver_call_stack)(void *context, const struct perf_record *record);
	void *context;
	struct ring_reader reader;
};

/* Events of one kind being attached to the target, and to some of the processes that it has started. */
struct attachment {
	int kind;
	const struct id_list *descendants; /* or NULL */
	struct cpu *only;		   /* NULL for every CPU */
	bool spare_tickless;
	const struct id_list *added_threads; /* if set, only these get events, and the others keep theirs */
};

/* NULL for a CPU that no PMU of the plan covers. */
const struct perf_event_attr *sampler_attr(const struct sampler *sampler, int kind, int cpu);
/* 0 if the target needs no fine events at the rate in force, or if their samples could not be told apart. */
uint64_t sampler_fine_rate(const struct sampler *sampler);
/* Gives the CPUs from `first` on their rings: all of them, or none. */
int sampler_open_rings(struct sampler *sampler, size_t first, struct error *err);
/* Replaces the events of that kind. */
int sampler_attach(struct sampler *sampler, const struct attachment *attachment, struct error *err);
/* Whether events of that kind are open at present, so that a new CPU or process needs them too. */
bool sampler_uses(const struct sampler *sampler, int kind);
/* Closes some of a CPU's events of that kind, and keeps their totals. */
void sampler_retire_events(struct cpu *cpu, int kind, struct fd_list *events);
void sampler_close_events(struct cpu *cpu, int kind);
/* `request` is PERF_EVENT_IOC_ENABLE or PERF_EVENT_IOC_DISABLE. */
void sampler_switch_events(const struct sampler *sampler, int kind, unsigned long request);
/* Of all the events that have sampled addresses on the CPU. */
struct event_totals sampler_cpu_totals(const struct cpu *cpu);

static inline int sampler_usual_kind(const struct sampler *sampler)
{
	return sampler->frequency_hz == sampler->configured_hz && !sampler->refitted ? SAMPLES : STAND_INS;
}
