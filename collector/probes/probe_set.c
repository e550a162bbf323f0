/*
 * Each set has an owner thread, which arms it, watches over the disarmer and lifts everything at the end.
 * The owner and the threads that it starts have a descriptor table of their own. So no child of the process ever
 * inherits a link, and when the process is killed the sets close their links side by side.
 */
#include "collector/probes/probe_set.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "collector/live/procfs.h"
#include "collector/probes/bpf/disarmer.h"
#include "collector/probes/breakpoint.h"
#include "collector/probes/deadman.h"
#include "collector/probes/own_thread.h"
#include "collector/probes/proof/loads.h"
#include "collector/probes/tracefs/group.h"

#define TICK_MS 500
/* While no probe is hit, each tick is longer than the last, up to this. */
#define IDLE_TICK_MS 4000
/* A stuck thread is detected by ticks, not by the clock, so that a paused process or machine does not look stuck. */
#define STUCK_TICKS 10
/* The time allowed for setting one shard, or lifting them all, with many processes on a busy host. */
#define SLOW_STEP_NS (60 * NS_PER_SECOND)

#define NOTED_LOADS 16

struct probe_set {
	struct shards shards;
	struct disarmer disarmer;
	int64_t made_ns;
	int end_fd;
	pthread_t owner;
	bool owner_runs;
	sem_t armed;		   /* posted once arming has succeeded or failed */
	_Atomic int64_t failed_ns; /* or 0 */
	struct error failure;	   /* once failed_ns is set */
	atomic_bool lifted;

	const struct load_subject *_Atomic subject; /* or NULL */
	/* A pair that is read while it changes matches no real load, and the audit then ignores it. */
	struct noted_load {
		_Atomic int32_t tid;
		_Atomic uint64_t bias;
	} loads[NOTED_LOADS];
	size_t load_count;
};

void probe_set_guard_losses(struct probe_set *set, const struct load_subject *subject)
{
	set->subject = subject;
}

void probe_set_note_load(struct probe_set *set, int32_t tid, uint64_t bias)
{
	for (const struct noted_load *load = set->loads; load < set->loads + NOTED_LOADS; load++)
		if (load->tid == tid && load->bias == bias)
			return;

	struct noted_load *load = &set->loads[set->load_count++ % NOTED_LOADS];
	load->tid = tid;
	load->bias = bias;
}

#define AUDIT_READ_BYTES (64 * KIB)

/* The last armed probe that one read from `first` on can take in without touching a page that has none. */
static size_t last_in_reach(const struct probe_set *set, size_t first, size_t end)
{
	const struct probe_places *sites = probe_set_sites(set);
	const uint64_t page_bytes = (uint64_t)getpagesize();
	size_t last = first;

	for (size_t i = first + 1; i < end; i++) {
		const uint64_t vaddr = sites->items[i].vaddr;

		if (vaddr - sites->items[first].vaddr > AUDIT_READ_BYTES - sizeof(breakpoint_t) ||
		    vaddr / page_bytes - sites->items[last].vaddr / page_bytes > 1)
			break;
		if (probe_set_state(set, i, NULL) == PROBE_ARMED)
			last = i;
	}
	return last;
}

/* False if the memory is gone. */
static bool find_missing(int memory_fd, uint64_t bias, const struct probe_set *set, size_t first, size_t end,
			 struct probe_positions *missing)
{
	const struct probe_places *sites = probe_set_sites(set);
	CLEANUP(freep) uint8_t *code = xreallocarray(NULL, AUDIT_READ_BYTES, 1);

	for (size_t next = first; next < end;) {
		if (probe_set_state(set, next, NULL) != PROBE_ARMED) {
			next++;
			continue;
		}

		const size_t last = last_in_reach(set, next, end);
		const uint64_t start = sites->items[next].vaddr;
		const ssize_t size = pread(memory_fd, code, sites->items[last].vaddr - start + sizeof(breakpoint_t),
					   (off_t)(start + bias));
		if (size == 0)
			return false;
		/* Code that is not mapped cannot run. */
		next += size < (ssize_t)sizeof(breakpoint_t);
		for (; next <= last && (ssize_t)(sites->items[next].vaddr - start + sizeof(breakpoint_t)) <= size;
		     next++)
			if (!is_breakpoint(code + (sites->items[next].vaddr - start)) &&
			    probe_set_state(set, next, NULL) == PROBE_ARMED)
				vec_push(missing, next);
	}
	return true;
}

bool probe_set_audit_load(int32_t tid, uint64_t bias, const struct load_subject *subject, struct probe_set *set,
			  size_t first, size_t end)
{
	CLEANUP(probe_positions_clear) struct probe_positions missing = { 0 };
	CLEANUP(closep) int memory_fd = procfs_open_memory(tid);

	/* After an exec or a dlclose in between, those addresses held something else. */
	if (memory_fd < 0 || !find_missing(memory_fd, bias, set, first, end, &missing) ||
	    (missing.count && !loads_include(tid, subject, bias)))
		return false;
	/* A probe that was lifted meanwhile may be noted too, since its hit decides its state. */
	vec_each(position, &missing)
		recorder_note_missing(&set->shards.recorder, *position);
	return true;
}

static void find_losses(void *context, const struct shard *shard)
{
	struct probe_set *set = context;
	const struct load_subject *subject = set->subject;

	if (!subject)
		return;

	const uint64_t starter = code_map_vaddr(subject->code, set->shards.starter_offset);
	for (size_t i = 0; i < LATEST_STARTS; i++) {
		const struct starter_code start = set->shards.recorder.starts[i];

		if (start.pid)
			probe_set_audit_load((int32_t)start.pid, start.address - starter, subject, set, shard->first,
					     shard->end);
	}
	for (const struct noted_load *load = set->loads; load < set->loads + NOTED_LOADS && load->tid; load++)
		probe_set_audit_load(load->tid, load->bias, subject, set, shard->first, shard->end);
}

static int take_own_descriptor_table(const struct probe_set *set, struct error *err)
{
	const struct recorder *recorder = &set->shards.recorder;
	int kept[] = { set->end_fd,
		       set->shards.file_fd,
		       recorder->wakeup.fd,
		       recorder->entry_program,
		       recorder->starter_program,
		       recorder->finisher_program,
		       recorder->signal_program,
		       recorder->attach_program,
		       recorder->cookies_fd,
		       trace_group_root_fd(),
		       trace_group_definitions_fd() };

	return own_thread_take_descriptors(kept, ARRAY_SIZE(kept), err);
}

/* Returns when the owner asks for the end, or with an error if probes are no longer being lifted. */
static int watch_disarmer(struct probe_set *set, struct deadman *deadman, struct error *err)
{
	struct pollfd end = { set->end_fd, POLLIN };
	unsigned last_beats = 0, silent_ticks = 0;

	deadman_expect(deadman, TICK_MS * NS_PER_MS);
	for (int tick_ms = TICK_MS; poll(&end, 1, tick_ms) <= 0;) {
		const unsigned beats = set->disarmer.beats;
		const bool has_work = disarmer_has_work(&set->disarmer), silent = beats == last_beats;

		tick_ms = silent && !has_work ? MIN(2 * tick_ms, IDLE_TICK_MS) : TICK_MS;
		deadman_expect(deadman, tick_ms * NS_PER_MS);
		silent_ticks = silent && has_work ? silent_ticks + 1 : 0;
		last_beats = beats;
		if (silent_ticks == STUCK_TICKS)
			return error_set(err, -ETIMEDOUT, "the thread that lifts probes was stuck for %d s",
					 STUCK_TICKS * TICK_MS / 1000);
	}
	return set->disarmer.failed ? error_set(err, set->disarmer.error.code, "%s", set->disarmer.error.message) : 0;
}

static void allow_slow_step(void *deadman)
{
	deadman_allow(deadman, SLOW_STEP_NS);
}

static void keep_armed(struct probe_set *set, struct deadman *deadman)
{
	int r = shards_arm(&set->shards, allow_slow_step, deadman, &set->failure);

	if (r == 0) {
		sem_post(&set->armed);
		/* Arming can take its time on a busy host. Lifting cannot. */
		own_thread_raise_priority();
		r = watch_disarmer(set, deadman, &set->failure);
	}
	/* Before any probe goes, so that the owner never counts time that was not watched. */
	if (r < 0)
		set->failed_ns = clock_monotonic_ns();
	allow_slow_step(deadman);
	shards_keep_losses(&set->shards);
	set->lifted = true;
	eventfd_write(set->end_fd, 1);

	/* Without waiting for the disarmer, which may be stuck; and again for a link that it was making. */
	shards_lift(&set->shards);
	pthread_join(set->disarmer.thread, NULL);
	shards_lift(&set->shards);
	shards_wait_until_lifted(&set->shards);
}

/* A process that is stopped or frozen lifts nothing, so a function that turned hot would trap for ever. */
static int own_set(struct probe_set *set, struct error *err)
{
	struct deadman deadman;

	if (take_own_descriptor_table(set, err) < 0 || deadman_open(&deadman, err) < 0)
		return err->code;

	const int r = disarmer_start(&set->disarmer, err);
	if (r == 0)
		keep_armed(set, &deadman);
	deadman_close(&deadman);
	return r;
}

static void *owner_main(void *argument)
{
	struct probe_set *set = argument;

	pthread_setname_np(pthread_self(), "probe-owner");
	if (own_set(set, &set->failure) < 0)
		set->failed_ns = clock_monotonic_ns();
	sem_post(&set->armed);
	return NULL;
}

static int start_owner(struct probe_set *set, struct error *err)
{
	set->end_fd = eventfd(0, EFD_CLOEXEC);
	if (set->end_fd < 0)
		return error_set(err, -errno, "cannot make an eventfd for probes: %m");

	set->disarmer = (struct disarmer){ &set->shards, set->end_fd, find_losses, set };
	const int r = own_thread_start(&set->owner, owner_main, set);
	if (r < 0)
		return error_set(err, r, "cannot start the thread that sets probes: %m");
	set->owner_runs = true;
	TEMP_FAILURE_RETRY(sem_wait(&set->armed));
	return probe_set_failure(set, NULL, err);
}

int probe_set_new(const struct probe_request *request, struct probe_set **ret, struct error *err)
{
	if (probes_check(err) < 0)
		return err->code;

	struct probe_set *set = xcalloc(1, sizeof(*set));
	set->made_ns = clock_monotonic_ns();
	set->end_fd = -1;
	sem_init(&set->armed, 0, 0);
	if (shards_open(&set->shards, request, probe_access_layout(), err) < 0 || start_owner(set, err) < 0) {
		probe_set_free(set);
		return err->code;
	}
	*ret = set;
	return 0;
}

void probe_set_begin_disarm(struct probe_set *set)
{
	if (set->owner_runs)
		eventfd_write(set->end_fd, 1);
}

void probe_set_disarm(struct probe_set *set)
{
	probe_set_begin_disarm(set);
	if (set->owner_runs)
		pthread_join(set->owner, NULL);
	set->owner_runs = false;
}

void probe_set_free(struct probe_set *set)
{
	if (!set)
		return;
	probe_set_disarm(set);
	shards_close(&set->shards);
	closep(&set->end_fd);
	sem_destroy(&set->armed);
	free(set);
}

int probe_set_failure(const struct probe_set *set, int64_t *ret_since_ns, struct error *err)
{
	if (!set->failed_ns && recorder_count(&set->shards.recorder, RECORDED_STRAYS)) {
		if (ret_since_ns)
			*ret_since_ns = set->made_ns;
		return error_set(err, -EPROTO, "this kernel does not tell which probe was hit; use Linux 6.6 or later");
	}
	if (!set->failed_ns)
		return 0;
	if (ret_since_ns)
		*ret_since_ns = set->failed_ns;
	return error_set(err, set->failure.code, "%s", set->failure.message);
}

enum probe_state probe_set_state(const struct probe_set *set, size_t position, int64_t *ret_hit_ns)
{
	const int64_t hit_ns = recorder_first_hit_ns(&set->shards.recorder, position);

	if (!hit_ns && set->shards.refused[position])
		return PROBE_REFUSED;
	/* In this order: once lifting has begun, a probe that is missing says nothing. */
	if (!hit_ns)
		return (recorder_was_missing(&set->shards.recorder, position) && !set->lifted) ||
				       (set->lifted && set->shards.lost[position])
			       ? PROBE_LOST
			       : PROBE_ARMED;
	if (ret_hit_ns)
		*ret_hit_ns = hit_ns;
	return PROBE_HIT;
}

const struct probe_places *probe_set_sites(const struct probe_set *set)
{
	return &set->shards.sites;
}

uint64_t probe_set_any_offset(const struct probe_set *set)
{
	if (set->shards.starter_offset)
		return set->shards.starter_offset;
	for (size_t i = 0; i < set->shards.sites.count; i++)
		if (probe_set_state(set, i, NULL) == PROBE_ARMED)
			return set->shards.sites.items[i].file_offset;
	return 0;
}

bool probe_set_has_starter(const struct probe_set *set)
{
	return set->shards.starter_offset;
}

bool probe_set_has_finisher(const struct probe_set *set)
{
	return set->shards.finisher_count;
}

void probe_set_list_changes(const struct probe_set *set, struct probe_cursor *cursor, struct probe_positions *changed)
{
	const struct recorder *recorder = &set->shards.recorder;
	const uint64_t hits = recorder_count(recorder, RECORDED_HITS),
		       checks = recorder_count(recorder, RECORDED_CHECKS);

	/* There is no log of the hits of trace events. */
	if (recorder->layout && hits != cursor->hits) {
		for (size_t i = 0; i < recorder->probes; i++)
			if (recorder_first_hit_ns(recorder, i))
				vec_push(changed, i);
		cursor->hits = hits;
	}
	/* A thread may be held up while it logs its hit. The cursor waits for it, but later hits must not. */
	for (uint64_t number = cursor->hits; number < hits; number++) {
		const size_t position = recorder_logged_hit(recorder, number);

		if (position == SIZE_MAX)
			continue;
		vec_push(changed, position);
		cursor->hits += cursor->hits == number;
	}
	for (size_t i = 0; checks != cursor->checks && i < recorder->probes; i++)
		if (recorder_was_missing(recorder, i) && !recorder_first_hit_ns(recorder, i))
			vec_push(changed, i);
	cursor->checks = checks;
}

struct probe_counts probe_set_counts(const struct probe_set *set)
{
	const struct recorder *recorder = &set->shards.recorder;
	const uint64_t hits = recorder_count(recorder, RECORDED_HITS);

	return (struct probe_counts){
		hits,
		recorder_count(recorder, RECORDED_TRAPS),
		recorder_count(recorder, RECORDED_STARTS),
		set->lifted ? 0 : recorder->probes - MIN(hits + set->shards.refusals, recorder->probes),
	};
}

int probe_set_event_fd(const struct probe_set *set)
{
	return set->shards.recorder.events.fd;
}

bool probe_set_next_event(struct probe_set *set, struct probe_event *ret)
{
	return bpf_queue_pop(&set->shards.recorder.events, ret, sizeof(*ret));
}
