#include "collector/live/sampler/internal.h"

#include <sys/ioctl.h>
#include <time.h>

#include "collector/live/pmu/perf_access.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"

#define ATTACH_ATTEMPTS 4
/* Enough to bring any ring down to one page. */
#define MAX_HALVINGS 20
/* With a ring of changes beside it, this fits into the 512 KiB that the kernel lets anyone lock for each CPU. */
#define UNPRIVILEGED_RING_BYTES (256 * KIB)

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
	free(sampler);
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
	struct perf_event_attr counting_lost = ring_set_dummy_attr();

	counting_lost.read_format = PERF_FORMAT_LOST;
	CLEANUP(closep) int supported = target_open_own_event(&counting_lost, -1);
	struct pmu_request request = {
		.event = config->event,
		.frequency_hz = config->frequency_hz,
		.branches = config->branches,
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
	*changes = ring_set_dummy_attr();
	changes->inherit = request.base.inherit;
	changes->mmap = changes->mmap2 = changes->comm = changes->comm_exec = changes->task = 1;
	if (pmu_plan_make(&host, &request, &sampler->plan, err) < 0)
		return target_explain_refusal(&sampler->target, err);
	sampler->ring_kinds = sampler->plan.branches ? BRANCHES + 1 : CHANGES + 1;
	sampler->fit.events_per_second = sampler->plan.events_per_second;
	sampler->fitted_ns = clock_monotonic_ns();
	return 0;
}

const struct perf_event_attr *sampler_attr(const struct sampler *sampler, int kind, int cpu)
{
	if (kind == CHANGES)
		return &sampler->changes_attr;
	vec_each(choice, &sampler->plan.choices)
		if (cpu_list_has(&choice->cpus, cpu))
			return kind == BRANCHES ? &choice->branch_attr : &choice->attr;
	return NULL;
}

static size_t whole_ring(size_t wanted)
{
	size_t size = (size_t)getpagesize();

	while (size < wanted)
		size *= 2;
	return size;
}

size_t sampler_ring_bytes(uint64_t frequency_hz, unsigned branch_depth, size_t cpus)
{
	const size_t sample_bytes = 40 + (branch_depth ? 8 + branch_depth * sizeof(struct perf_branch_entry) : 0);
	size_t most = branch_depth ? 2 * MIB : UNPRIVILEGED_RING_BYTES;

	while (most > UNPRIVILEGED_RING_BYTES && most * cpus > 64 * MIB)
		most /= 2;
	/* A pass comes at least once a second, and earlier when a ring is half full. */
	return whole_ring(MIN(MAX(frequency_hz * sample_bytes * 3 / 2, 32 * KIB), most));
}

/* 0 if the target needs no fine events at the rate in force, or if their samples could not be told apart. */
static uint64_t fine_rate(const struct sampler *sampler)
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
	size_t sizes[] = {
		[SAMPLES] = sampler_ring_bytes(MAX(sampler->configured_hz, fine_rate(sampler)), 0, cpus),
		[CHANGES] = cpus <= 16 ? 128 * KIB : 64 * KIB,
		/* A burst brings the stacks of two seconds at once. */
		[BRANCHES] =
			sampler_ring_bytes(2 * sampler->configured_hz, pmu_plan_branch_depth(&sampler->plan), cpus),
	};
	size_t largest = 0;

	if (sampler->ring_bytes)
		sizes[SAMPLES] = sizes[BRANCHES] = whole_ring(sampler->ring_bytes);
	for (size_t i = 0; i < MIN(sampler->ring_kinds, ARRAY_SIZE(sizes)); i++)
		largest = MAX(largest, sizes[i]);
	return whole_ring(MIN(sizes[kind], largest >> shrink));
}

int sampler_open_rings(struct sampler *sampler, size_t first, struct error *err)
{
	for (size_t shrink = 0, i; (i = sampler->rings.fds.count) < sampler->cpus.count * sampler->ring_kinds;) {
		int cpu = sampler->cpus.items[i / sampler->ring_kinds].number, kind = (int)(i % sampler->ring_kinds);
		const struct perf_event_attr *layout = sampler_attr(sampler, kind, cpu);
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

void sampler_close_events(struct cpu *cpu, int kind)
{
	if (kind != CHANGES)
		event_totals_read(&cpu->events[kind], kind == BRANCHES ? &cpu->closed_branches : &cpu->closed_samples);
	fd_list_close(&cpu->events[kind]);
}

static int attach_one(struct sampler *sampler, int kind, int32_t handle, struct cpu *cpu, struct error *err)
{
	const struct perf_event_attr *attr = sampler_attr(sampler, kind, cpu->number);
	size_t ring = (size_t)(cpu - sampler->cpus.items) * sampler->ring_kinds + (kind < STAND_INS ? kind : SAMPLES);
	bool on = kind == CHANGES || kind == (sampler->fine ? FINE : sampler_usual_kind(sampler));

	if (!attr)
		return 0;
	cpu->periods[kind] = short_tasks_period(attr);

	int fd = target_open_event(&sampler->target, attr, handle, cpu->number);
	if (fd == -ENODEV) /* offline, or not quite online yet */
		cpu->life = 0;
	if (fd == -ESRCH || fd == -ENODEV || (fd == -EACCES && target_can_spare(&sampler->target, handle)))
		return 0;
	if (fd == -EMFILE)
		return error_set(
			err, fd,
			"out of descriptors: sampling takes up to three for each CPU and thread or cgroup; raise the "
			"limit (LimitNOFILE=, ulimit -n) or sample a cgroup");
	if (fd < 0)
		return error_set(err, fd, "cannot sample on CPU %d: %m; `profctl doctor` shows what this host allows",
				 cpu->number);
	vec_push(&cpu->events[kind], fd);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampler->rings.fds.items[ring]) < 0 ||
	    (on && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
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
	pmu_plan_set_frequency(&sampler->plan, attachment->kind == FINE	       ? sampler->short_tasks.fine_hz
					       : attachment->kind == STAND_INS ? sampler->frequency_hz
									       : sampler->configured_hz);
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

/* A task that is born during a switch may miss it, so each is made twice. */
static void switch_fine_events(struct sampler *sampler)
{
	bool fine = short_tasks_wanted(&sampler->short_tasks), changes = fine != sampler->fine;

	if (sampler->stopped || !(changes || sampler->just_switched))
		return;
	sampler_switch_events(sampler, fine ? sampler_usual_kind(sampler) : FINE, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, fine ? FINE : sampler_usual_kind(sampler), PERF_EVENT_IOC_ENABLE);
	sampler->fine = fine;
	sampler->just_switched = changes;
}

/* Call it while the usual events are on. */
static void open_fine_events(struct sampler *sampler, const struct id_list *descendants)
{
	uint64_t fine_hz = fine_rate(sampler);
	struct error err;

	short_tasks_start(&sampler->short_tasks, fine_hz, sampler->cpus.count);
	if (fine_hz && sampler_attach(sampler, &(struct attachment){ FINE, descendants }, &err) < 0) {
		log_line("tasks that end before their first sample will be missed: %s", err.message);
		short_tasks_start(&sampler->short_tasks, 0, 0);
	}
	vec_each(cpu, &sampler->cpus)
		if (!sampler->short_tasks.fine_hz)
			sampler_close_events(cpu, FINE);
	switch_fine_events(sampler);
}

int sampler_new(const struct sampling_config *config, struct sampler **ret, struct error *err)
{
	CLEANUP(sampler_freep) struct sampler *sampler = xcalloc(1, sizeof(*sampler));

	sampler->configured_hz = sampler->frequency_hz = config->frequency_hz;
	sampler->ring_bytes = config->ring_bytes;
	if (ring_set_init(&sampler->rings, err) < 0 || target_init(&sampler->target, config, err) < 0 ||
	    cpu_list_read("/sys", ONLINE_CPUS, &sampler->online, err) < 0)
		return err->code;
	cpu_list_read("/sys", "devices/system/cpu/nohz_full", &sampler->tickless, NULL);
	vec_each(number, &sampler->online)
		vec_push(&sampler->cpus, ((struct cpu){ *number, cpu_life("/sys", *number) }));
	if (make_plan(sampler, config, err) < 0 || sampler_open_rings(sampler, 0, err) < 0 ||
	    sampler_attach(sampler, &(struct attachment){ CHANGES }, err) < 0 ||
	    sampler_attach(sampler, &(struct attachment){ SAMPLES }, err) < 0)
		return target_explain_refusal(&sampler->target, err);
	open_fine_events(sampler, NULL);
	*ret = TAKE(sampler);
	return 0;
}

const struct pmu_plan *sampler_plan(const struct sampler *sampler)
{
	return &sampler->plan;
}

const struct target *sampler_target(const struct sampler *sampler)
{
	return &sampler->target;
}

int sampler_fd(const struct sampler *sampler)
{
	return sampler->rings.epoll_fd;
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

static void deliver_stack(struct sampler *sampler, const struct perf_record *record)
{
	if (record->type == RECORD_LOST)
		sampler->lost_stacks += record->lost;
	else if (record->type == RECORD_SAMPLE && record->sample.branch_count)
		sampler->deliver(sampler->context, record);
}

static void deliver_from_ring(void *context, const struct ring *ring, const struct perf_record *record)
{
	struct sampler *sampler = context;
	bool changes = ring->attr == &sampler->changes_attr;

	if (changes)
		short_tasks_follow(&sampler->short_tasks, record);
	if ((size_t)(ring - sampler->rings.rings.items) % sampler->ring_kinds == BRANCHES)
		deliver_stack(sampler, record);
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
		   void *context)
{
	/* Every ring is read, ready or not, for the sake of the order. */
	ring_set_acknowledge(&sampler->rings);
	sampler->overflowed = false;
	sampler->deliver = deliver;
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

uint64_t sampler_thinned(const struct sampler *sampler)
{
	return sampler->short_tasks.thinned;
}

uint64_t sampler_lost_records(const struct sampler *sampler)
{
	return sampler->lost_changes;
}

/*
 * A new period would not reach the events that children have inherited, but switching off and on does. So the first
 * events stay, and still pass to every new child.
 */
int sampler_set_frequency(struct sampler *sampler, uint64_t frequency_hz, const struct id_list *descendants,
			  struct error *err)
{
	int r = 0;

	sampler_switch_events(sampler, SAMPLES, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, STAND_INS, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, FINE, PERF_EVENT_IOC_DISABLE);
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
	open_fine_events(sampler, descendants);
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

void sampler_enable_branches(struct sampler *sampler)
{
	sampler_switch_events(sampler, BRANCHES, PERF_EVENT_IOC_ENABLE);
}

/* Closed and not only off, because an open event keeps Intel PT and BTS from other programs. */
void sampler_close_branches(struct sampler *sampler)
{
	sampler_switch_events(sampler, BRANCHES, PERF_EVENT_IOC_DISABLE);
	vec_each(cpu, &sampler->cpus)
		sampler_close_events(cpu, BRANCHES);
}

uint64_t sampler_lost_stacks(const struct sampler *sampler)
{
	return sampler->lost_stacks;
}

void sampler_stop(struct sampler *sampler)
{
	sampler->stopped = true;
	sampler_switch_events(sampler, SAMPLES, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, STAND_INS, PERF_EVENT_IOC_DISABLE);
	sampler_switch_events(sampler, FINE, PERF_EVENT_IOC_DISABLE);
}
