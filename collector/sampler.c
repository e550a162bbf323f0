#include "collector/sampler.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>

#include "collector/perf_access.h"
#include "collector/target.h"
#include "common/io.h"
#include "common/units.h"

#define ATTACH_ATTEMPTS 4
/* With a ring of changes beside it, this fits into the 512 KiB that the kernel lets anyone lock for each CPU. */
#define UNPRIVILEGED_RING_BYTES (256 * KIB)
#define DEEPEST_USUAL_STACK 64

/* The two rings of a CPU. */
enum {
	SAMPLES,
	CHANGES,
	RING_KINDS
};

struct sampler {
	struct target target;
	struct pmu_plan plan;
	struct perf_event_attr changes_attr;
	struct cpu_list cpus;

	struct ring *rings; /* RING_KINDS for each of `cpus` */
	int *ring_fds;
	struct fd_list events[RING_KINDS];
	int epoll_fd;

	/* At another rate than the configured one, these stand in for events[SAMPLES], which are then off. */
	struct fd_list stand_ins;
	uint64_t configured_hz, lost_by_closed;

	/* The kernel tells of lost samples twice: late in a record, and on request where it can. */
	uint64_t lost_in_records, lost_when_asked, lost_delivered;
	uint64_t lost_changes;
	bool overflowed;

	void (*deliver)(void *context, const struct record *record);
	void *context;
	struct ring_reader reader;
};

static size_t ring_count(const struct sampler *sampler)
{
	return sampler->rings ? sampler->cpus.count * RING_KINDS : 0;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	for (int kind = 0; kind < RING_KINDS; kind++)
		fd_list_close(&sampler->events[kind]);
	fd_list_close(&sampler->stand_ins);
	for (size_t i = 0; i < ring_count(sampler); i++) {
		if (!sampler->rings[i].control)
			continue;
		munmap(sampler->rings[i].control, (size_t)getpagesize() + sampler->rings[i].size);
		close(sampler->ring_fds[i]);
	}
	free(sampler->rings);
	free(sampler->ring_fds);
	closep(&sampler->epoll_fd);
	ring_reader_clear(&sampler->reader);
	cpu_list_clear(&sampler->cpus);
	pmu_plan_clear(&sampler->plan);
	target_clear(&sampler->target);
	free(sampler);
}

DEFINE_CLEANUP(struct sampler *, sampler_free)

static struct perf_event_attr dummy_attr(void)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

static int try_open(void *context, const struct perf_event_attr *attr, int cpu)
{
	const struct target *target = context;
	CLEANUP(id_list_clear) struct id_list handles = { 0 };

	target_list_handles(target, &handles);
	vec_each(handle, &handles) {
		CLEANUP(closep) int fd = target_open_event(target, attr, *handle, cpu);

		if (fd != -ESRCH)
			return MIN(fd, 0);
	}
	return -ESRCH;
}

static int make_plan(struct sampler *sampler, const struct sampling_config *config, struct error *err)
{
	struct pmu_host host = { .sysfs = "/sys", .try_open = try_open, .context = &sampler->target };
	struct perf_event_attr counting_lost = dummy_attr();

	counting_lost.read_format = PERF_FORMAT_LOST;
	CLEANUP(closep) int supported = target_open_own_event(&counting_lost, -1);
	struct pmu_request request = {
		.event = config->event,
		.frequency_hz = config->frequency_hz,
		.branches = config->branches,
		.base = {
			.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
			.read_format = supported >= 0 ? PERF_FORMAT_LOST : 0,
			.sample_id_all = 1,
			.disabled = 1,
			.inherit = sampler->target.pids.count > 0,
			.use_clockid = 1,
			.clockid = CLOCK_MONOTONIC,
		},
	};

	struct perf_event_attr *changes = &sampler->changes_attr;
	*changes = dummy_attr();
	changes->inherit = request.base.inherit;
	changes->mmap = changes->mmap2 = changes->comm = changes->comm_exec = changes->task = 1;
	if (pmu_plan_make(&host, &request, &sampler->plan, err) < 0)
		return target_explain_refusal(&sampler->target, err);
	return 0;
}

/* NULL for a CPU that no PMU of the plan covers. */
static const struct perf_event_attr *attr_for(const struct sampler *sampler, int kind, int cpu)
{
	if (kind == CHANGES)
		return &sampler->changes_attr;
	vec_each(choice, &sampler->plan.choices)
		if (cpu_list_has(&choice->cpus, cpu))
			return &choice->attr;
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

static unsigned deepest_stack(const struct pmu_plan *plan)
{
	unsigned depth = 0;

	vec_each(choice, &plan->choices)
		depth = MAX(depth, choice->branch_depth);
	return plan->branches && !depth ? DEEPEST_USUAL_STACK : depth;
}

/* The size after `shrink` halvings. The ring of changes gives way only once that of samples is of the usual size. */
static size_t ring_size(const struct sampler *sampler, const struct sampling_config *config, int kind, size_t shrink)
{
	size_t samples = config->ring_bytes ? whole_ring(config->ring_bytes)
					    : sampler_ring_bytes(config->frequency_hz, deepest_stack(&sampler->plan),
								 sampler->cpus.count);
	size_t changes = sampler->cpus.count <= 16 ? 128 * KIB : 64 * KIB;

	for (; shrink && samples > UNPRIVILEGED_RING_BYTES; shrink--)
		samples /= 2;
	return whole_ring((kind == CHANGES ? changes : samples) >> shrink);
}

static int open_ring(struct sampler *sampler, size_t index, size_t size, struct error *err)
{
	int cpu = sampler->cpus.items[index / RING_KINDS], kind = (int)(index % RING_KINDS);
	const struct perf_event_attr *layout = attr_for(sampler, kind, cpu);
	struct perf_event_attr owner = dummy_attr();
	size_t page = (size_t)getpagesize();

	owner.watermark = 1;
	owner.wakeup_watermark = kind == CHANGES ? 1 : (uint32_t)(size / 2);

	CLEANUP(closep) int fd = target_open_own_event(&owner, cpu);
	if (fd < 0)
		return error_set(err, fd, "cannot create a sample buffer on CPU %d: %m%s", cpu,
				 fd == -EMFILE ? "; raise the limit on open files (LimitNOFILE=, ulimit -n)" : "");

	/* Writable, or the kernel overwrites records we have not read. */
	uint8_t *base = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return error_set(
			err, -errno, "cannot map a sample buffer of %s: %m%s", format_size(size).text,
			errno == EPERM ? "; raise kernel.perf_event_mlock_kb or ulimit -l, or grant CAP_IPC_LOCK" : "");
	sampler->rings[index] = (struct ring){
		.control = (struct perf_event_mmap_page *)base,
		.data = base + page,
		.size = size,
		.attr = layout ? layout : &sampler->changes_attr,
	};
	sampler->ring_fds[index] = TAKE_FD(fd);
	if (epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, sampler->ring_fds[index], &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "cannot poll a sample buffer: %m");
	return 0;
}

static int open_rings(struct sampler *sampler, const struct sampling_config *config, struct error *err)
{
	sampler->rings = xcalloc(sampler->cpus.count * RING_KINDS, sizeof(*sampler->rings));
	sampler->ring_fds = xcalloc(ring_count(sampler), sizeof(*sampler->ring_fds));
	for (size_t i = 0, shrink = 0; i < ring_count(sampler);) {
		size_t size = ring_size(sampler, config, (int)(i % RING_KINDS), shrink);
		int r = open_ring(sampler, i, size, err);

		if (r == 0) {
			i++;
			continue;
		}
		if (r != -EPERM || size == (size_t)getpagesize())
			return r;
		/* Short of locked memory: start again with smaller rings, so that every CPU gets its share. */
		for (shrink++; i > 0; sampler->rings[i].control = NULL) {
			i--;
			munmap(sampler->rings[i].control, (size_t)getpagesize() + sampler->rings[i].size);
			close(sampler->ring_fds[i]);
		}
	}
	return 0;
}

/* Events of one kind being attached to the target, and to some of the processes that it has started. */
struct attachment {
	int kind;
	struct fd_list *events;
	const struct id_list *descendants; /* or NULL */
};

static int attach_one(struct sampler *sampler, const struct attachment *attachment, int32_t handle, size_t cpu_index,
		      struct error *err)
{
	int cpu = sampler->cpus.items[cpu_index], kind = attachment->kind;
	const struct perf_event_attr *attr = attr_for(sampler, kind, cpu);

	if (!attr)
		return 0;

	int fd = target_open_event(&sampler->target, attr, handle, cpu);
	if (fd == -ESRCH || fd == -ENODEV) /* the thread has ended, or the CPU has gone offline */
		return 0;
	if (fd == -EMFILE)
		return error_set(err, fd,
				 "out of descriptors: sampling takes two for each CPU and thread or cgroup; raise the "
				 "limit (LimitNOFILE=, ulimit -n) or sample a cgroup");
	if (fd < 0)
		return error_set(err, fd, "cannot sample on CPU %d: %m; `profctl doctor` shows what this host allows",
				 cpu);
	vec_push(attachment->events, fd);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampler->ring_fds[cpu_index * RING_KINDS + (size_t)kind]) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return error_set(err, -errno, "cannot start sampling on CPU %d: %m", cpu);
	return 0;
}

static void list_handles(const struct target *target, const struct attachment *attachment, struct id_list *handles)
{
	target_list_handles(target, handles);
	if (!attachment->descendants || !target->pids.count)
		return;
	vec_each(pid, attachment->descendants) {
		bool named = false;

		vec_each(each, &target->pids)
			named |= *each == *pid;
		if (!named)
			procfs_list_threads(*pid, handles);
	}
}

static bool has_new_handle(const struct target *target, const struct attachment *attachment,
			   const struct id_list *before)
{
	CLEANUP(id_list_clear) struct id_list now = { 0 };
	size_t at = 0;

	/* /proc keeps its order, so the threads that remain are a subsequence of the earlier list. */
	list_handles(target, attachment, &now);
	vec_each(handle, &now) {
		while (at < before->count && before->items[at] != *handle)
			at++;
		if (at == before->count)
			return true;
	}
	return false;
}

/*
 * A thread born while we attach may or may not have inherited its creator's events. Attaching to it could count it
 * twice, so start over. A program that makes threads all the time loses, in the end, those of one instant.
 */
static int attach(struct sampler *sampler, const struct attachment *attachment, struct error *err)
{
	for (int attempt = 1;; attempt++) {
		CLEANUP(id_list_clear) struct id_list handles = { 0 };

		fd_list_close(attachment->events);
		list_handles(&sampler->target, attachment, &handles);
		vec_each(handle, &handles)
			for (size_t cpu = 0; cpu < sampler->cpus.count; cpu++)
				if (attach_one(sampler, attachment, *handle, cpu, err) < 0)
					return err->code;
		if (attempt == ATTACH_ATTEMPTS || !has_new_handle(&sampler->target, attachment, &handles))
			return 0;
	}
}

int sampler_new(const struct sampling_config *config, struct sampler **ret, struct error *err)
{
	CLEANUP(sampler_freep) struct sampler *sampler = xcalloc(1, sizeof(*sampler));

	sampler->configured_hz = config->frequency_hz;
	sampler->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sampler->epoll_fd < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	if (target_init(&sampler->target, config, err) < 0 ||
	    cpu_list_read("/sys", "devices/system/cpu/online", &sampler->cpus, err) < 0 ||
	    make_plan(sampler, config, err) < 0 || open_rings(sampler, config, err) < 0 ||
	    attach(sampler, &(struct attachment){ CHANGES, &sampler->events[CHANGES] }, err) < 0 ||
	    attach(sampler, &(struct attachment){ SAMPLES, &sampler->events[SAMPLES] }, err) < 0)
		return err->code;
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
	return sampler->epoll_fd;
}

static void deliver_from_ring(void *context, const struct ring *ring, const struct record *record)
{
	struct sampler *sampler = context;
	bool changes = ring->attr == &sampler->changes_attr;

	if (record->type == RECORD_LOST)
		*(changes ? &sampler->lost_changes : &sampler->lost_in_records) += record->lost;
	else if (record->type == RECORD_GAP && !changes)
		sampler->overflowed = true;
	else
		sampler->deliver(sampler->context, record);
}

static uint64_t ask_lost(const struct fd_list *events)
{
	uint64_t lost = 0, values[2];

	vec_each(fd, events)
		if (read(*fd, values, sizeof(values)) == sizeof(values))
			lost += values[1];
	return lost;
}

void sampler_drain(struct sampler *sampler, void (*deliver)(void *context, const struct record *record), void *context)
{
	struct epoll_event ready[64];

	/* Polling a ring clears its readiness. Every ring is read regardless, for the sake of the order. */
	while (epoll_wait(sampler->epoll_fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		continue;
	sampler->overflowed = false;
	sampler->deliver = deliver;
	sampler->context = context;
	ring_reader_drain(&sampler->reader, sampler->rings, ring_count(sampler), (uint64_t)clock_monotonic_ns(),
			  deliver_from_ring, sampler);
	if (sampler->overflowed)
		sampler->lost_when_asked =
			ask_lost(&sampler->events[SAMPLES]) + ask_lost(&sampler->stand_ins) + sampler->lost_by_closed;

	uint64_t lost = MAX(sampler->lost_in_records, sampler->lost_when_asked);
	if (lost > sampler->lost_delivered) {
		deliver(context, &(struct record){ .type = RECORD_LOST, .lost = lost - sampler->lost_delivered });
		sampler->lost_delivered = lost;
	}
}

uint64_t sampler_lost_records(const struct sampler *sampler)
{
	return sampler->lost_changes;
}

static void switch_events(const struct fd_list *events, unsigned long request)
{
	vec_each(fd, events)
		ioctl(*fd, request, 0);
}

/*
 * A new period would not reach the events that children have inherited, but switching off and on does. So the first
 * events stay, and still pass to every new child.
 */
int sampler_set_frequency(struct sampler *sampler, uint64_t frequency_hz, const struct id_list *descendants,
			  struct error *err)
{
	int r = 0;

	sampler_stop(sampler);
	sampler->lost_by_closed += ask_lost(&sampler->stand_ins);
	fd_list_close(&sampler->stand_ins);
	if (frequency_hz != sampler->configured_hz) {
		pmu_plan_set_frequency(&sampler->plan, frequency_hz);
		r = perf_access_check_frequency(NULL, frequency_hz, err);
		if (r == 0)
			r = attach(sampler, &(struct attachment){ SAMPLES, &sampler->stand_ins, descendants }, err);
		if (r == 0)
			return 0;
	}
	fd_list_close(&sampler->stand_ins);
	pmu_plan_set_frequency(&sampler->plan, sampler->configured_hz);
	switch_events(&sampler->events[SAMPLES], PERF_EVENT_IOC_ENABLE);
	return r;
}

void sampler_stop(struct sampler *sampler)
{
	switch_events(&sampler->events[SAMPLES], PERF_EVENT_IOC_DISABLE);
	switch_events(&sampler->stand_ins, PERF_EVENT_IOC_DISABLE);
}
