#include "collector/probes/proof/presence.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include "collector/probes/guard/readers.h"

#define MAX_WITNESSES 8
#define MAX_PROCESSES 1000000
#define MAX_EVENTS_AT_ONCE 4096
#define MAX_COPY_PATHS 16
#define MAX_STACK_SCANS 256
/* How often a scan goes back for the processes that began while it ran. */
#define SCAN_ROUNDS 4
#define SCAN_INTERVAL_NS (10 * NS_PER_SECOND)
/* The pause after a scan or an audit, in multiples of its cost: if there is a reason for the next, and if not. */
#define URGENT_PAUSE 200
#define IDLE_PAUSE 1000
#define AUDIT_INTERVAL_NS (200 * NS_PER_MS)
/* A program that moves or patches its code does so as it starts, so an earlier look would prove little. */
#define SETTLING_NS (100 * NS_PER_MS)
/* An exit that is heard of later than this after the last update may be long past. */
#define PROMPT_NS (6 * NS_PER_SECOND)
/* A process that hit the starter has had the file loaded for at least this long. */
#define TRAP_NS 1000

/* A process that has the file's code loaded. */
struct tracked {
	int32_t pid;
	enum holder_kind kind;
	int64_t since_ns;
	int64_t audited_ns; /* or 0: its probes are not proven yet */
	bool is_start;	    /* to be counted once they are */
	bool lacked_blocks; /* as in struct holder */
	int fd;		    /* tells of its exit, if it is one of the few witnesses; else -1 */
	uint64_t scan;	    /* the last that met it */
	char *copy_path;
};

struct presence {
	struct holders holders;
	int epoll_fd;
	struct map processes; /* struct tracked, by PID */
	size_t counts[HOLDER_KINDS], without_blocks;
	VEC(struct tracked *) witnesses; /* the oldest first */
	bool wants_scan;
	bool debugger_came;
	uint64_t scans;
	int64_t counted_ns, updated_ns, audit_due_ns, scanned_ns, scan_cost_ns;
	struct presence_totals totals;
	struct crashes crashes;
	struct moved_code moved;
	struct turnover turnover;
};

static struct tracked *find(const struct presence *presence, int32_t pid)
{
	return map_get(&presence->processes, (uint32_t)pid);
}

static size_t count_witnesses(const struct presence *presence, enum holder_kind kind)
{
	size_t count = 0;

	vec_each(witness, &presence->witnesses)
		count += (*witness)->kind == kind;
	return count;
}

/* Only the oldest witness's proof counts, since its time includes that of the younger ones. */
static struct tracked *oldest_witness(const struct presence *presence)
{
	vec_each(witness, &presence->witnesses)
		if ((*witness)->kind == HOLDER_SEEN)
			return *witness;
	return NULL;
}

static void offer_witness(struct presence *presence, struct tracked *process)
{
	if (process->fd >= 0 || count_witnesses(presence, process->kind) >= MAX_WITNESSES)
		return;

	CLEANUP(closep) int fd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	if (fd < 0 ||
	    epoll_ctl(presence->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { process } }) < 0) {
		presence->wants_scan |= errno == ESRCH;
		return;
	}
	process->fd = TAKE_FD(fd);
	vec_push(&presence->witnesses, process);
}

static void forget(struct presence *presence, struct tracked *process)
{
	size_t kept = 0;

	if (!process)
		return;
	vec_each(witness, &presence->witnesses)
		if (*witness != process)
			presence->witnesses.items[kept++] = *witness;
	presence->witnesses.count = kept;
	/* A child of ours may share the descriptor for a moment, so closing it would not do. */
	epoll_ctl(presence->epoll_fd, EPOLL_CTL_DEL, process->fd, NULL);
	closep(&process->fd);
	/* It may have left a child behind. */
	presence->wants_scan |= !count_witnesses(presence, process->kind);
	if (process->kind == HOLDER_SEEN && presence->holders.set)
		presence->turnover.exit_ns = clock_monotonic_ns();
	presence->counts[process->kind]--;
	presence->without_blocks -= process->lacked_blocks;
	map_remove(&presence->processes, (uint32_t)process->pid);
	free(process->copy_path);
	free(process);
}

static void note_copy_path(struct presence *presence, const char *path)
{
	vec_each(known, &presence->totals.copies)
		if (streq(*known, path))
			return;
	if (presence->totals.copies.count < MAX_COPY_PATHS)
		vec_push(&presence->totals.copies, xstrdup(path));
}

static struct tracked *remember(struct presence *presence, int32_t pid, struct holder *holder, int64_t since_ns)
{
	struct tracked *process = find(presence, pid);

	if (process && process->kind != holder->kind)
		forget(presence, TAKE(process));
	if (!process) {
		process = xcalloc(1, sizeof(*process));
		*process = (struct tracked){ pid, holder->kind, since_ns, .fd = -1 };
		process->copy_path = TAKE(holder->copy_path);
		map_put(&presence->processes, (uint32_t)pid, process);
		presence->counts[process->kind]++;
	}
	process->scan = presence->scans;
	presence->without_blocks -= process->lacked_blocks;
	process->lacked_blocks = holder->lacked_blocks;
	presence->without_blocks += process->lacked_blocks;
	presence->totals.most_unseen_starts =
		MAX(presence->totals.most_unseen_starts, presence->counts[HOLDER_START_UNSEEN]);
	if (process->copy_path)
		note_copy_path(presence, process->copy_path);
	return process;
}

static void count_span(struct presence *presence, int64_t since_ns, int64_t until_ns)
{
	presence->totals.loaded_ns += MAX(until_ns - MAX(since_ns, presence->counted_ns), 0);
	presence->counted_ns = MAX(presence->counted_ns, until_ns);
}

/* Records that the process had its probes in place at that time. */
static void prove(struct presence *presence, struct tracked *process, int64_t time_ns)
{
	const struct tracked *oldest = oldest_witness(presence);

	presence->totals.starts += process->is_start;
	process->is_start = false;
	process->audited_ns = time_ns;
	if (!oldest || oldest->since_ns >= process->since_ns)
		count_span(presence, process->since_ns, time_ns);
}

static void note_start(struct presence *presence, int64_t time_ns)
{
	struct turnover *turnover = &presence->turnover;

	if (!turnover->last_start_ns || time_ns - turnover->last_start_ns > presence->holders.context->start_up_ns)
		turnover->first_start_ns = time_ns;
	turnover->last_start_ns = MAX(turnover->last_start_ns, time_ns);
}

static void take_start(struct presence *presence, const struct probe_event *event)
{
	const bool has_room = count_witnesses(presence, HOLDER_SEEN) < MAX_WITNESSES;
	CLEANUP(holder_clear) struct holder holder = { HOLDER_NONE };

	if (event->pid && holder_is_ours(event->pid))
		return;
	note_start(presence, event->time_ns);
	if (event->pid && has_room)
		holder = holders_judge(&presence->holders, event->pid, true);
	else
		presence->wants_scan = true;

	/* Without a finisher, the starter's hit is all the proof that a process which has ended can give. */
	const bool is_there = holder.kind != HOLDER_NONE;
	if (!event->pid || (!is_there && has_room && !probe_set_has_finisher(presence->holders.set))) {
		prove(presence, &(struct tracked){ .since_ns = event->time_ns, .is_start = true },
		      event->time_ns + TRAP_NS);
		presence->wants_scan |= !oldest_witness(presence);
		return;
	}
	if (presence->processes.count >= MAX_PROCESSES)
		return;
	holder.kind = is_there ? holder.kind : HOLDER_SEEN;

	struct tracked *process = remember(presence, event->pid, &holder, event->time_ns);
	process->is_start |= !process->audited_ns;
	process->since_ns = MIN(process->since_ns, event->time_ns);
	if (is_there)
		offer_witness(presence, process);
	else
		presence->wants_scan |= !oldest_witness(presence);
}

static void take_events(struct presence *presence)
{
	struct probe_set *set = presence->holders.set;
	struct probe_event event;

	for (int i = 0; i < MAX_EVENTS_AT_ONCE && set && probe_set_next_event(set, &event); i++) {
		struct tracked *process = find(presence, event.pid);

		crashes_note(&presence->crashes, &event);
		if (event.kind == PROBE_EVENT_START) {
			take_start(presence, &event);
		} else if (event.kind == PROBE_EVENT_ATTACH) {
			presence->debugger_came |= is_debugger(event.pid);
		} else if (event.kind == PROBE_EVENT_FINISH && process && process->kind == HOLDER_SEEN) {
			prove(presence, process, event.time_ns);
			forget(presence, process);
		}
	}
}

static void scan_process(struct presence *presence, int32_t pid)
{
	CLEANUP(holder_clear) struct holder holder = holders_judge(&presence->holders, pid, false);

	if (holder.kind == HOLDER_NONE)
		return;
	if (holder.kind == HOLDER_START_UNSEEN && holder.moved.end)
		presence->moved = holder.moved;

	struct tracked *process = remember(presence, pid, &holder, clock_monotonic_ns());
	process->is_start |= holder.is_new && !probe_set_has_starter(presence->holders.set);
	offer_witness(presence, process);
}

void presence_scan(struct presence *presence)
{
	CLEANUP(map_clear) struct map looked_at = { 0 };
	VEC(struct tracked *) ended = { 0 };
	int64_t cost_ns = -clock_thread_ns();

	presence->scans++;
	presence->moved = (struct moved_code){ 0 };
	/* A process can fork and exit between the listing and its turn. */
	for (size_t round = 0, before = SIZE_MAX; round < SCAN_ROUNDS && before != looked_at.count; round++) {
		CLEANUP(id_list_clear) struct id_list pids = { 0 };

		before = looked_at.count;
		procfs_list_processes(&pids);
		vec_each(pid, &pids)
			if (!map_put(&looked_at, (uint32_t)*pid, presence))
				scan_process(presence, *pid);
	}
	/* A process that has ended may have left its proof among the events. */
	if (!presence->holders.arming)
		take_events(presence);
	map_each(slot, &presence->processes)
		if (((struct tracked *)slot->value)->scan != presence->scans)
			vec_push(&ended, slot->value);
	vec_each(process, &ended)
		forget(presence, *process);
	vec_clear(&ended);
	holders_end_round(&presence->holders, presence->counts[HOLDER_START_UNSEEN]);

	/* The witnesses that have ended may have kept the others from becoming one. */
	presence->wants_scan = false;
	map_each(slot, &presence->processes)
		offer_witness(presence, slot->value);
	presence->scanned_ns = clock_monotonic_ns();
	presence->scan_cost_ns = cost_ns + clock_thread_ns();
}

static void forget_all(struct presence *presence)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };

	map_each(slot, &presence->processes)
		vec_push(&pids, (int32_t)slot->key);
	vec_each(pid, &pids)
		forget(presence, find(presence, *pid));
	strings_clear(&presence->totals.copies);
	presence->totals = (struct presence_totals){ 0 };
}

void presence_free(struct presence *presence)
{
	if (!presence)
		return;
	forget_all(presence);
	/* Without a scan there are no starts to release, and the caller may not hold the context's lock. */
	if (presence->scans)
		seen_starts_release(&presence->holders.context->starts, &presence->holders);
	vec_clear(&presence->witnesses);
	map_clear(&presence->processes);
	holders_clear(&presence->holders);
	closep(&presence->epoll_fd);
	free(presence);
}

int presence_new(struct holder_context *context, int fd, struct file_id file, const struct code_map *code,
		 struct presence **ret, struct error *err)
{
	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	if (epoll_fd < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	*ret = xcalloc(1, sizeof(**ret));
	(*ret)->epoll_fd = epoll_fd;
	holders_init(&(*ret)->holders, context, fd, file, code);
	return 0;
}

void presence_expect_blocks(struct presence *presence, bool has_blocks)
{
	presence->holders.has_blocks = has_blocks;
}

void presence_expect_share(struct presence *presence, uint64_t share, bool is_slice)
{
	presence->holders.share = is_slice ? 1 : share;
	presence->holders.slice = is_slice ? share : 0;
}

void presence_begin(struct presence *presence, struct probe_set *set)
{
	struct probe_event event;

	for (int i = 0; i < MAX_EVENTS_AT_ONCE && probe_set_next_event(set, &event); i++)
		continue;
	forget_all(presence);
	presence->holders.set = set;
	probe_set_guard_losses(set, &presence->holders.subject);
	presence->holders.arming = true;
	presence_scan(presence);
	presence->holders.arming = false;
	presence->counted_ns = clock_monotonic_ns();
}

void presence_set_round(struct presence *presence, struct probe_set *round)
{
	presence->holders.round = round;
	if (round)
		probe_set_guard_losses(round, &presence->holders.subject);
}

struct turnover presence_turnover(const struct presence *presence)
{
	return presence->turnover;
}

void presence_end(struct presence *presence)
{
	presence->holders.set = NULL;
}

void presence_doubt_starts(struct presence *presence, int64_t since_ns)
{
	seen_starts_doubt(&presence->holders.context->starts, &presence->holders, since_ns);
}

void presence_note_copy(struct presence *presence, int32_t pid, const char *path)
{
	note_copy_path(presence, path);
	if (!find(presence, pid))
		scan_process(presence, pid);
}

void presence_hasten_scan(struct presence *presence)
{
	presence->wants_scan = true;
}

int presence_fd(const struct presence *presence)
{
	return presence->epoll_fd;
}

static void take_exits(struct presence *presence, int64_t now_ns)
{
	struct epoll_event exits[HOLDER_KINDS * MAX_WITNESSES];
	int32_t pids[ARRAY_SIZE(exits)];
	const int count = epoll_wait(presence->epoll_fd, exits, ARRAY_SIZE(exits), 0);

	for (int i = 0; i < count; i++)
		pids[i] = ((const struct tracked *)exits[i].data.ptr)->pid;
	/* After the exits, so that the finish of each is among them. */
	take_events(presence);
	for (int i = 0; i < count; i++) {
		struct tracked *process = find(presence, pids[i]);

		if (process && process->audited_ns && now_ns < presence->updated_ns + PROMPT_NS)
			prove(presence, process, now_ns);
		forget(presence, process);
	}
}

/* False if it no longer has the file: an exec or a dlclose has no event. */
static bool audit(struct presence *presence, struct tracked *process, bool exact)
{
	const int64_t now_ns = clock_monotonic_ns();

	if (!exact && now_ns < process->since_ns + SETTLING_NS)
		return true;
	if (holders_audit(&presence->holders, process->pid)) {
		prove(presence, process, now_ns);
		return true;
	}

	const int32_t pid = process->pid;
	take_events(presence);
	forget(presence, find(presence, pid));
	return false;
}

/*
 * The next process to audit among those not audited since that time. A new start goes before a fork, and then the
 * longest wait decides.
 */
static struct tracked *most_due(const struct presence *presence, int64_t before_ns)
{
	struct tracked *due = NULL;

	map_each(slot, &presence->processes) {
		struct tracked *process = slot->value;

		if (process->kind == HOLDER_SEEN && process->audited_ns < before_ns &&
		    (!due || (COMPARE(process->is_start, due->is_start) ?: COMPARE(due->audited_ns, process->audited_ns)
								       ?: COMPARE(due->since_ns, process->since_ns)) > 0))
			due = process;
	}
	return due;
}

/* Audits the oldest witness every time, since watched time rests on it, and the other processes in turn. */
static void audit_some(struct presence *presence, bool exact)
{
	const int64_t began_ns = clock_monotonic_ns();
	int64_t cost_ns = -clock_thread_ns();
	struct tracked *process;

	while ((process = oldest_witness(presence)) && !audit(presence, process, exact))
		continue;
	for (int turns = exact ? MAX_WITNESSES : 1; turns && (process = most_due(presence, began_ns)); turns--)
		audit(presence, process, exact);
	cost_ns += clock_thread_ns();
	presence->audit_due_ns = clock_monotonic_ns() + MAX(cost_ns * URGENT_PAUSE, AUDIT_INTERVAL_NS);
}

void presence_update(struct presence *presence, bool exact)
{
	const struct probe_set *set = presence->holders.set;
	const int64_t now_ns = clock_monotonic_ns();

	take_exits(presence, now_ns);
	presence->updated_ns = now_ns;

	const bool urgent = presence->wants_scan || (set && !probe_set_has_starter(set) && !oldest_witness(presence));
	const int64_t pause_ns = urgent ? presence->scan_cost_ns * URGENT_PAUSE
					: MAX(presence->scan_cost_ns * IDLE_PAUSE, SCAN_INTERVAL_NS);
	if ((urgent && exact) || now_ns >= presence->scanned_ns + pause_ns)
		presence_scan(presence);
	if (set && (exact || now_ns >= presence->audit_due_ns))
		audit_some(presence, exact);
}

size_t presence_count(const struct presence *presence, enum holder_kind kind)
{
	return presence->counts[kind];
}

int64_t presence_age_ns(const struct presence *presence)
{
	const int64_t now_ns = clock_monotonic_ns();
	int64_t since_ns = now_ns;

	vec_each(witness, &presence->witnesses)
		if ((*witness)->kind != HOLDER_COPY)
			since_ns = MIN(since_ns, (*witness)->since_ns);
	return now_ns - since_ns;
}

void presence_list(const struct presence *presence, enum holder_kind kind, struct id_list *pids)
{
	map_each(slot, &presence->processes)
		if (((const struct tracked *)slot->value)->kind == kind)
			vec_push(pids, (int32_t)slot->key);
}

size_t presence_count_without_blocks(const struct presence *presence)
{
	return presence->without_blocks;
}

void presence_list_without_blocks(const struct presence *presence, struct id_list *pids)
{
	map_each(slot, &presence->processes)
		if (((const struct tracked *)slot->value)->lacked_blocks)
			vec_push(pids, (int32_t)slot->key);
}

void presence_take_debugged(struct presence *presence, struct id_list *pids)
{
	if (!presence->debugger_came)
		return;
	presence->debugger_came = false;
	presence_scan(presence);
	map_each(slot, &presence->processes) {
		const struct tracked *process = slot->value;

		if (process->kind != HOLDER_COPY && debugger_of(process->pid))
			vec_push(pids, process->pid);
	}
}

const struct crash *presence_find_crash(struct presence *presence)
{
	return crashes_check(&presence->crashes);
}

const struct moved_code *presence_find_moved_code(const struct presence *presence)
{
	return presence->moved.pid ? &presence->moved : NULL;
}

const struct load_subject *presence_subject(const struct presence *presence)
{
	return &presence->holders.subject;
}

void presence_scan_stacks(const struct presence *presence, struct code_addresses *found)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };

	presence_list(presence, HOLDER_SEEN, &pids);
	for (size_t i = 0; i < MIN(pids.count, MAX_STACK_SCANS); i++)
		holders_scan_stacks(&presence->holders, pids.items[i], found);
}

struct presence_totals presence_take(struct presence *presence)
{
	const struct presence_totals totals = presence->totals;

	presence->totals = (struct presence_totals){ .most_unseen_starts = presence->counts[HOLDER_START_UNSEEN] };
	vec_each(witness, &presence->witnesses)
		if ((*witness)->copy_path)
			note_copy_path(presence, (*witness)->copy_path);
	return totals;
}
