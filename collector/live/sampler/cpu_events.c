#include "collector/live/sampler/cpu_events.h"

#include <sys/ioctl.h>

#define ATTACH_ATTEMPTS 4
/* Enough to bring any ring down to one page. */
#define MAX_HALVINGS 20

const struct perf_event_attr *sampler_attr(const struct sampler *sampler, int kind, int cpu)
{
	if (kind == CHANGES)
		return &sampler->changes_attr;
	vec_each(choice, &sampler->plan.choices)
		if (cpu_list_has(&choice->cpus, cpu))
			return kind == BRANCHES ? &choice->branch_attr : &choice->attr;
	return NULL;
}

static bool takes_call_stacks(int kind)
{
	return kind == CALL_STACKS || kind == FINE_CALL_STACKS;
}

/* The rate at which events of that kind are opened; 0 if they are not in use. Branch records have their own. */
static uint64_t rate_of(const struct sampler *sampler, int kind)
{
	switch (kind) {
	case STAND_INS:
		return sampler_usual_kind(sampler) == STAND_INS ? sampler->frequency_hz : 0;
	case FINE:
		return sampler->short_tasks.fine_hz;
	case CALL_STACKS:
		return sampler->stack_hz;
	case FINE_CALL_STACKS:
		return sampler->fine_stack_hz;
	default:
		return sampler->configured_hz;
	}
}

bool sampler_uses(const struct sampler *sampler, int kind)
{
	return kind != BRANCHES && rate_of(sampler, kind);
}

static bool is_on(const struct sampler *sampler, int kind)
{
	if (takes_call_stacks(kind))
		return (kind == FINE_CALL_STACKS) == (sampler->fine && sampler->fine_stack_hz);
	return kind == CHANGES || kind == (sampler->fine ? FINE : sampler_usual_kind(sampler));
}

static size_t ring_of(const struct sampler *sampler, const struct cpu *cpu, int kind)
{
	const size_t first = (size_t)(cpu - sampler->cpus.items) * sampler->ring_kinds;

	if (takes_call_stacks(kind))
		return first + sampler->ring_kinds - 1;
	return first + (size_t)(kind < STAND_INS ? kind : SAMPLES);
}

uint64_t sampler_fine_rate(const struct sampler *sampler)
{
	vec_each(choice, &sampler->plan.choices)
		if (!short_tasks_period(&choice->attr))
			return 0;
	return sampler->target.pids.count ? short_tasks_rate(sampler->frequency_hz, sampler->configured_hz) : 0;
}

/* The size after `shrink` halvings. The largest rings give way first. */
static size_t ring_size(const struct sampler *sampler, int kind, size_t shrink)
{
	const size_t cpus = sampler->cpus.count;
	const uint64_t stack_hz =
		stack_events_fine_rate(sampler->stack_policy, sampler->configured_hz, sampler_fine_rate(sampler))
			?: stack_events_rate(sampler->stack_policy, sampler->configured_hz);
	size_t sizes[] = {
		[CALL_STACKS] = MAX(stack_events_ring_bytes(sampler->stack_policy, stack_hz, cpus),
				    ring_round_bytes(sampler->ring_bytes)),
		[SAMPLES] = ring_default_bytes(MAX(sampler->configured_hz, sampler_fine_rate(sampler)), 0, cpus),
		[CHANGES] = cpus <= 16 ? 128 * KIB : 64 * KIB,
		/* A burst brings the stacks of two seconds at once. */
		[BRANCHES] =
			ring_default_bytes(2 * sampler->configured_hz, pmu_plan_branch_depth(&sampler->plan), cpus),
	};
	size_t largest = 0;

	if (sampler->ring_bytes)
		sizes[SAMPLES] = sizes[BRANCHES] = ring_round_bytes(sampler->ring_bytes);
	for (size_t i = 0; i < sampler->ring_kinds; i++)
		largest = MAX(largest, sizes[sampler->ring_kind[i]]);
	return ring_round_bytes(MIN(sizes[kind], largest >> shrink));
}

int sampler_open_rings(struct sampler *sampler, size_t first, struct error *err)
{
	for (size_t shrink = 0, i; (i = sampler->rings.fds.count) < sampler->cpus.count * sampler->ring_kinds;) {
		int cpu = sampler->cpus.items[i / sampler->ring_kinds].number;
		int kind = sampler->ring_kind[i % sampler->ring_kinds];
		const struct perf_event_attr *layout =
			kind == CALL_STACKS ? &sampler->stack_layout : sampler_attr(sampler, kind, cpu);
		size_t size = ring_size(sampler, kind, shrink);
		int r = ring_set_add(&sampler->rings, cpu, size, kind == CHANGES ? 1 : size / 2,
				     layout ? layout : &sampler->changes_attr, err);

		if (r == 0)
			continue;
		ring_set_truncate(&sampler->rings, first * sampler->ring_kinds);
		if (r != -EPERM || shrink == MAX_HALVINGS)
			return r;
		/* Short of locked memory: start again with smaller rings, so that every CPU gets its share. */
		shrink++;
	}
	return 0;
}

void sampler_retire_events(struct cpu *cpu, int kind, struct fd_list *events)
{
	if (kind != CHANGES && !takes_call_stacks(kind))
		event_totals_read(events, kind == BRANCHES ? &cpu->closed_branches : &cpu->closed_samples);
	fd_list_close(events);
}

void sampler_close_events(struct cpu *cpu, int kind)
{
	sampler_retire_events(cpu, kind, &cpu->events[kind]);
}

static int attach_one(struct sampler *sampler, int kind, int32_t handle, struct cpu *cpu, struct error *err)
{
	const struct perf_event_attr *attr = sampler_attr(sampler, kind, cpu->number);
	const size_t ring = ring_of(sampler, cpu, kind);
	struct perf_event_attr with_stack;

	if (!attr)
		return 0;
	if (takes_call_stacks(kind)) {
		with_stack = stack_events_attr(attr, sampler->rings.rings.items[ring].size);
		attr = &with_stack;
	}
	cpu->periods[kind] = short_tasks_period(attr);

	int fd = target_open_event(&sampler->target, attr, handle, cpu->number);
	if (fd == -ENODEV) /* offline, or not quite online yet */
		cpu->life = 0;
	if (fd == -ESRCH || fd == -ENODEV || (fd == -EACCES && target_can_spare(&sampler->target, handle)))
		return 0;
	if (fd == -EMFILE)
		return error_set(
			err, fd,
			"out of descriptors: sampling takes up to five for each CPU and thread or cgroup; raise the "
			"limit (LimitNOFILE=, ulimit -n) or sample a cgroup");
	if (fd < 0)
		return error_set(err, fd, "cannot sample on CPU %d: %m; `profctl doctor` shows what this host allows",
				 cpu->number);
	vec_push(&cpu->events[kind], fd);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampler->rings.fds.items[ring]) < 0 ||
	    (is_on(sampler, kind) && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
		return error_set(err, -errno, "cannot start sampling on CPU %d: %m", cpu->number);
	return 0;
}

static bool has_new_handle(const struct target *target, const struct attachment *attachment,
			   const struct id_list *before)
{
	CLEANUP(id_list_clear) struct id_list now = { 0 };
	CLEANUP(map_clear) struct map attached = { 0 };

	vec_each(handle, before)
		map_put(&attached, (uint32_t)*handle, &attached);
	target_list_handles(target, attachment->descendants, &now);
	vec_each(handle, &now)
		if (!map_get(&attached, (uint32_t)*handle))
			return true;
	return false;
}

/*
 * A thread born while we attach may or may not have inherited its creator's events. Attaching to it could count it
 * twice, so start over. A program that makes threads all the time loses, in the end, those of one instant.
 */
int sampler_attach(struct sampler *sampler, const struct attachment *attachment, struct error *err)
{
	if (!sampler->takes_samples && attachment->kind != CHANGES)
		return 0;
	pmu_plan_set_frequency(&sampler->plan, rate_of(sampler, attachment->kind));
	if (attachment->added_threads) {
		vec_each(cpu, &sampler->cpus)
			vec_each(tid, attachment->added_threads)
				if (attach_one(sampler, attachment->kind, *tid, cpu, err) < 0)
					return err->code;
		return 0;
	}
	for (int attempt = 1;; attempt++) {
		CLEANUP(id_list_clear) struct id_list handles = { 0 };

		target_list_handles(&sampler->target, attachment->descendants, &handles);
		vec_each(cpu, &sampler->cpus) {
			if ((attachment->only && cpu != attachment->only) ||
			    (attachment->spare_tickless && cpu_list_has(&sampler->tickless, cpu->number)))
				continue;
			sampler_close_events(cpu, attachment->kind);
			vec_each(handle, &handles)
				if (attach_one(sampler, attachment->kind, *handle, cpu, err) < 0)
					return err->code;
		}
		if (attempt == ATTACH_ATTEMPTS || !has_new_handle(&sampler->target, attachment, &handles))
			return 0;
	}
}

void sampler_switch_events(const struct sampler *sampler, int kind, unsigned long request)
{
	vec_each(cpu, &sampler->cpus)
		vec_each(fd, &cpu->events[kind])
			ioctl(*fd, request, 0);
}

struct event_totals sampler_cpu_totals(const struct cpu *cpu)
{
	struct event_totals totals = cpu->closed_samples;

	event_totals_read(&cpu->events[SAMPLES], &totals);
	event_totals_read(&cpu->events[STAND_INS], &totals);
	event_totals_read(&cpu->events[FINE], &totals);
	return totals;
}
