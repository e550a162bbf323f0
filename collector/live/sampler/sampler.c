#include "collector/live/sampler/sampler.h"

#include <time.h>

#include "collector/live/pmu/perf_access.h"
#include "collector/live/sampler/cpu_events.h"
#include "collector/live/stacks/secret.h"
#include "common/base/io.h"

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	vec_each(cpu, &sampler->cpus)
		for (int kind = 0; kind < EVENT_KINDS; kind++)
			fd_list_close(&cpu->events[kind]);
	vec_clear(&sampler->cpus);
	ring_set_clear(&sampler->rings);
	ring_reader_clear(&sampler->reader);
	short_tasks_clear(&sampler->short_tasks);
	cpu_list_clear(&sampler->tickless);
	cpu_list_clear(&sampler->online);
	pmu_plan_clear(&sampler->plan);
	target_clear(&sampler->target);
	secret_free(sampler, sizeof(*sampler));
}

DEFINE_CLEANUP(struct sampler *, sampler_free)

static int try_open(void *context, const struct perf_event_attr *attr, int cpu)
{
	const struct target *target = context;
	CLEANUP(id_list_clear) struct id_list handles = { 0 };

	target_list_handles(target, NULL, &handles);
	vec_each(handle, &handles) {
		CLEANUP(closep) int fd = target_open_event(target, attr, *handle, cpu);

		if (fd != -ESRCH)
			return MIN(fd, 0);
	}
	return -ESRCH;
}

static int make_plan(struct sampler *sampler, const struct sampling_config *config, struct error *err)
{
	struct pmu_host host = {
		.sysfs = "/sys", .try_open = try_open, .measure = event_totals_measure, .context = &sampler->target
	};
	struct perf_event_attr counting_lost = target_dummy_attr();

	counting_lost.read_format = PERF_FORMAT_LOST;
	CLEANUP(closep) int supported = perf_open(&counting_lost, getpid(), -1, 0);
	struct pmu_request request = {
		.event = config->enabled ? config->event : "cpu-clock",
		.frequency_hz = config->frequency_hz,
		.branches = config->enabled ? config->branches : BRANCHES_OFF,
		.base = {
			.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
			.read_format = EVENT_TOTALS_FORMAT | (supported >= 0 ? PERF_FORMAT_LOST : 0),
			.sample_id_all = 1,
			.disabled = 1,
			.inherit = sampler->target.pids.count > 0,
			.use_clockid = 1,
			.clockid = CLOCK_MONOTONIC,
		},
	};

	struct perf_event_attr *changes = &sampler->changes_attr;
	*changes = target_dummy_attr();
	changes->inherit = request.base.inherit;
	changes->mmap = changes->mmap2 = changes->comm = changes->comm_exec = changes->task = 1;
	if (pmu_plan_make(&host, &request, &sampler->plan, err) < 0)
		return err->code;
	sampler->stack_layout = stack_events_attr(&sampler->plan.choices.items->attr, SIZE_MAX);
	for (int kind = 0; kind <= CALL_STACKS; kind++)
		if ((kind != BRANCHES || sampler->plan.branches) && (kind != CALL_STACKS || sampler->stack_policy))
			sampler->ring_kind[sampler->ring_kinds++] = kind;
	sampler->fit.events_per_second = sampler->plan.events_per_second;
	sampler->fitted_ns = clock_monotonic_ns();
	return 0;
}

/* A task that is born during a switch may miss it, so each is made twice. */
static void switch_fine_events(struct sampler *sampler)
{
	bool fine = short_tasks_wanted(&sampler->short_tasks), changes = fine != sampler->fine;

	if (sampler->stopped || !(changes || sampler->just_switched))
		return;
	sampler_switch_events(sampler, fine ? sampler_usual_kind(sampler) : FINE, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, fine ? FINE : sampler_usual_kind(sampler), PERF_EVENT_IOC_ENABLE);
	if (sampler->fine_stack_hz) {
		sampler_switch_events(sampler, fine ? CALL_STACKS : FINE_CALL_STACKS, PERF_EVENT_IOC_DISABLE);
		sampler_switch_events(sampler, fine ? FINE_CALL_STACKS : CALL_STACKS, PERF_EVENT_IOC_ENABLE);
	}
	sampler->fine = fine;
	sampler->just_switched = changes;
}

/* They come last, and samples go on without them, so that they never take the descriptors that samples need. */
static void open_stack_events(struct sampler *sampler, const struct id_list *descendants)
{
	struct error err;

	sampler->stack_hz = stack_events_rate(sampler->stack_policy, sampler->frequency_hz);
	sampler->fine_stack_hz =
		stack_events_fine_rate(sampler->stack_policy, sampler->frequency_hz, sampler->short_tasks.fine_hz);
	if (sampler->stack_hz && sampler_attach(sampler, &(struct attachment){ CALL_STACKS, descendants }, &err) < 0) {
		log_line("no call stacks are taken: %s", err.message);
		sampler->stack_hz = sampler->fine_stack_hz = 0;
	}
	if (sampler->fine_stack_hz &&
	    sampler_attach(sampler, &(struct attachment){ FINE_CALL_STACKS, descendants }, &err) < 0) {
		log_line("short tasks will have too few call stacks: %s", err.message);
		sampler->fine_stack_hz = 0;
	}
	vec_each(cpu, &sampler->cpus) {
		if (!sampler->stack_hz)
			sampler_close_events(cpu, CALL_STACKS);
		if (!sampler->fine_stack_hz)
			sampler_close_events(cpu, FINE_CALL_STACKS);
	}
}

/* Call it while the usual events are on. */
static void open_further_events(struct sampler *sampler, const struct id_list *descendants)
{
	uint64_t fine_hz = sampler->takes_samples ? sampler_fine_rate(sampler) : 0;
	struct error err;

	short_tasks_start(&sampler->short_tasks, fine_hz, sampler->cpus.count);
	if (fine_hz && sampler_attach(sampler, &(struct attachment){ FINE, descendants }, &err) < 0) {
		log_line("tasks that end before their first sample will be missed: %s", err.message);
		short_tasks_start(&sampler->short_tasks, 0, 0);
	}
	vec_each(cpu, &sampler->cpus)
		if (!sampler->short_tasks.fine_hz)
			sampler_close_events(cpu, FINE);
	open_stack_events(sampler, descendants);
	switch_fine_events(sampler);
}

int sampler_new(const struct sampling_config *config, struct sampler **ret, struct error *err)
{
	CLEANUP(sampler_freep) struct sampler *sampler = secret_new(sizeof(*sampler)); /* for its reader */

	sampler->configured_hz = sampler->frequency_hz = config->frequency_hz;
	sampler->ring_bytes = config->ring_bytes;
	sampler->takes_samples = config->enabled;
	sampler->stack_policy = config->enabled ? config->stacks : STACKS_OFF;
	if (ring_set_init(&sampler->rings, err) < 0 ||
	    target_init(&sampler->target, &config->pids, &config->cgroups, err) < 0 ||
	    cpu_list_read("/sys", ONLINE_CPUS, &sampler->online, err) < 0)
		return err->code;
	cpu_list_read("/sys", "devices/system/cpu/nohz_full", &sampler->tickless, NULL);
	vec_each(number, &sampler->online)
		vec_push(&sampler->cpus, ((struct cpu){ *number, cpu_life("/sys", *number) }));
	if (make_plan(sampler, config, err) < 0 || sampler_open_rings(sampler, 0, err) < 0 ||
	    sampler_attach(sampler, &(struct attachment){ CHANGES }, err) < 0 ||
	    sampler_attach(sampler, &(struct attachment){ SAMPLES }, err) < 0)
		return target_explain_refusal(&sampler->target, err);
	open_further_events(sampler, NULL);
	*ret = TAKE(sampler);
	return 0;
}

static void deliver_sample(struct sampler *sampler, const struct ring *ring, const struct perf_record *record)
{
	const struct cpu *cpu = &sampler->cpus.items[(ring - sampler->rings.rings.items) / sampler->ring_kinds];
	const uint64_t period = cpu->periods[sampler_usual_kind(sampler)];

	sampler->taken_since_fit++;
	if (record->sample.period != cpu->periods[FINE] || record->sample.period >= period) {
		sampler->deliver(sampler->context, record);
		return;
	}

	struct perf_record picked = *record;
	picked.sample.period = period;
	for (unsigned left = short_tasks_thin(&sampler->short_tasks, record, cpu->number, period); left; left--)
		sampler->deliver(sampler->context, &picked);
}

/* Each keeps the period that it was taken with, so fine ones need no thinning. */
static void deliver_calls(struct sampler *sampler, const struct perf_record *record)
{
	if (record->type == RECORD_LOST)
		sampler->lost_call_stacks += record->lost;
	else if (record->type == RECORD_SAMPLE)
		sampler->deliver_call_stack(sampler->context, record);
}

static void deliver_branches(struct sampler *sampler, const struct perf_record *record)
{
	if (record->type == RECORD_LOST)
		sampler->lost_stacks += record->lost;
	else if (record->type == RECORD_SAMPLE && record->sample.branch_count)
		sampler->deliver(sampler->context, record);
}

static void deliver_from_ring(void *context, const struct ring *ring, const struct perf_record *record)
{
	struct sampler *sampler = context;
	const int kind = sampler->ring_kind[(size_t)(ring - sampler->rings.rings.items) % sampler->ring_kinds];
	const bool changes = kind == CHANGES;

	if (changes)
		short_tasks_follow(&sampler->short_tasks, record);
	if (kind == BRANCHES)
		deliver_branches(sampler, record);
	else if (kind == CALL_STACKS)
		deliver_calls(sampler, record);
	else if (record->type == RECORD_SAMPLE)
		deliver_sample(sampler, ring, record);
	else if (record->type == RECORD_LOST)
		*(changes ? &sampler->lost_changes : &sampler->lost_in_records) += record->lost;
	else if (record->type == RECORD_GAP && !changes)
		sampler->overflowed = true;
	else
		sampler->deliver(sampler->context, record);
}

void sampler_drain(struct sampler *sampler, void (*deliver)(void *context, const struct perf_record *record),
		   void (*deliver_call_stack)(void *context, const struct perf_record *record), void *context)
{
	/* Every ring is read, ready or not, for the sake of the order. */
	ring_set_acknowledge(&sampler->rings);
	sampler->overflowed = false;
	sampler->deliver = deliver;
	sampler->deliver_call_stack = deliver_call_stack;
	sampler->context = context;
	ring_reader_drain(&sampler->reader, sampler->rings.rings.items, sampler->rings.rings.count,
			  (uint64_t)clock_monotonic_ns(), deliver_from_ring, sampler);
	if (sampler->overflowed) {
		sampler->lost_when_asked = 0;
		vec_each(cpu, &sampler->cpus)
			sampler->lost_when_asked += sampler_cpu_totals(cpu).lost;
	}

	uint64_t lost = MAX(sampler->lost_in_records, sampler->lost_when_asked);
	if (lost > sampler->lost_delivered) {
		uint64_t more = lost - sampler->lost_delivered;

		if (sampler->fine)
			more = more * sampler->frequency_hz / sampler->short_tasks.fine_hz + 1;
		deliver(context, &(struct perf_record){ .type = RECORD_LOST, .lost = more });
		sampler->lost_delivered = lost;
	}
	switch_fine_events(sampler);
}

static void switch_off(const struct sampler *sampler)
{
	for (int kind = 0; kind < EVENT_KINDS; kind++)
		if (kind != CHANGES && kind != BRANCHES)
			sampler_switch_events(sampler, kind, PERF_EVENT_IOC_DISABLE);
}

/*
 * A new period would not reach the events that children have inherited, but switching off and on does. So the first
 * events stay, and still pass to every new child.
 */
int sampler_set_frequency(struct sampler *sampler, uint64_t frequency_hz, const struct id_list *descendants,
			  struct error *err)
{
	int r = 0;

	switch_off(sampler);
	vec_each(cpu, &sampler->cpus) {
		sampler_close_events(cpu, CALL_STACKS);
		sampler_close_events(cpu, FINE_CALL_STACKS);
	}
	sampler->fine = false;
	sampler->frequency_hz = frequency_hz;
	sampler->refitted |= sampler->fit.events_per_second != sampler->plan.events_per_second;
	sampler->plan.events_per_second = sampler->fit.events_per_second;
	if (sampler_usual_kind(sampler) == STAND_INS) {
		r = perf_access_check_frequency(NULL, frequency_hz, err);
		if (r == 0)
			r = sampler_attach(sampler, &(struct attachment){ STAND_INS, descendants }, err);
	}
	if (r < 0 || sampler_usual_kind(sampler) == SAMPLES) {
		vec_each(cpu, &sampler->cpus)
			sampler_close_events(cpu, STAND_INS);
		sampler->frequency_hz = sampler->configured_hz;
		sampler->refitted = false;
		sampler_switch_events(sampler, SAMPLES, PERF_EVENT_IOC_ENABLE);
	}
	open_further_events(sampler, descendants);
	return r;
}

int sampler_open_branches(struct sampler *sampler, uint64_t frequency_hz, bool spare_tickless,
			  const struct id_list *descendants, struct error *err)
{
	pmu_plan_set_branch_frequency(&sampler->plan, frequency_hz);

	int r = sampler_attach(sampler, &(struct attachment){ BRANCHES, descendants, NULL, spare_tickless }, err);
	if (r < 0)
		sampler_close_branches(sampler);
	if (r == -EBUSY)
		return error_set(err, r, "another program holds the PMU's branch tracing");
	return r;
}

/* Closed and not only off, because an open event keeps Intel PT and BTS from other programs. */
void sampler_close_branches(struct sampler *sampler)
{
	sampler_switch_events(sampler, BRANCHES, PERF_EVENT_IOC_DISABLE);
	vec_each(cpu, &sampler->cpus)
		sampler_close_events(cpu, BRANCHES);
}

void sampler_stop(struct sampler *sampler)
{
	sampler->stopped = true;
	switch_off(sampler);
}
