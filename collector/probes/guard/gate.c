#include "collector/probes/guard/gate.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "collector/live/procfs.h"
#include "collector/lock.h"
#include "collector/probes/deadman.h"
#include "collector/probes/own_thread.h"
#include "common/base/io.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define TICK_NS (4 * NS_PER_SECOND)
/* Each takes a descriptor, and the kernel denies an open for which there is none. */
#define MAX_HELD 512
/* A reader that is let go early gets wrong bytes, so it waits this many times as long as a start. */
#define READER_HOLD_FACTOR 6
/* How soon, and for how long, a thread that has not gone to sleep yet is looked at again. */
#define UNDECIDED_PAUSE_NS 20000
#define UNDECIDED_NS NS_PER_SECOND
/* A file that is this old is not in the middle of a deploy. */
#define SETTLED_SECONDS 60

#define OPENS (FAN_OPEN_PERM | FAN_OPEN_EXEC_PERM)

#ifndef FAN_MARK_EVICTABLE
#define FAN_MARK_EVICTABLE 0x200
#endif

struct held_open {
	int fd;
	int32_t tid;
	struct stat status;
	int64_t since_ns;
	uint64_t ticket; /* 0 unless it waits for a deploy */
	bool is_exec;
	enum opener_kind kind; /* once it is known to be of a guarded file */
};

/* Work for the gate's thread, since only that has the fanotify descriptor and the guards. */
struct order {
	int fd; /* in the other threads' table */
	uint64_t directory_mask;
	struct file_guard *added, *removed;
	int result;
	bool done;
};

struct gate {
	struct gate_setup setup;
	pthread_t thread;
	int wakeup_fd;

	/* The gate's thread only. */
	int fanotify_fd;
	VEC(struct held_open) held;
	VEC(struct file_guard *) guards;
	struct map execs; /* a set of threads and inodes: execs whose second event, a plain open, is still to come */

	pthread_mutex_t lock; /* over the rest; never held across a call that can block */
	pthread_cond_t changed;
	bool started, stopping;
	struct error failure;
	struct order *order;
	struct gate_rules rules;
	struct file_states started_files;
	uint64_t ticket, released;
};

void gate_rules_clear(struct gate_rules *rules)
{
	strings_clear(&rules->names);
	file_states_clear(&rules->ready);
}

static void allow(const struct gate *gate, int fd)
{
	const struct fanotify_response response = { fd, FAN_ALLOW };

	/* It fails only if the process has been killed meanwhile. */
	(void)!write(gate->fanotify_fd, &response, sizeof(response));
	close(fd);
}

/* The status that the kernel has cached, so that a slow file server cannot block the gate. */
static struct stat cached_status(int fd)
{
	struct statx found = { 0 };

	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_CTIME, &found);
	return (struct stat){ .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
			      .st_ino = found.stx_ino,
			      .st_ctim = { found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec } };
}

static bool is_ready(const struct gate *gate, const struct stat *status)
{
	vec_each(ready, &gate->rules.ready)
		if (ready->st_dev == status->st_dev && ready->st_ino == status->st_ino &&
		    ready->st_ctim.tv_sec == status->st_ctim.tv_sec &&
		    ready->st_ctim.tv_nsec == status->st_ctim.tv_nsec)
			return true;
	return false;
}

static size_t stem_length(const char *name)
{
	size_t length = strlen(name);

	while (length && strchr("0123456789.-_v", name[length - 1]))
		length--;
	return length;
}

enum likeness {
	UNLIKE,
	BEGINS_ALIKE, /* such as app.old, which a rollback renames */
	SAME_STEM,
};

static enum likeness compare_name(const struct gate *gate, const char *name)
{
	enum likeness best = UNLIKE;

	vec_each(guarded, &gate->rules.names) {
		const size_t length = stem_length(*guarded);

		if (strncmp(name, *guarded, length) == 0)
			best = MAX(best, stem_length(name) == length ? SAME_STEM : BEGINS_ALIKE);
	}
	return best;
}

static bool guards(const struct file_guard *guard, const struct stat *status)
{
	return guard->device == status->st_dev && guard->inode == status->st_ino;
}

static struct file_guard *find_guard(const struct gate *gate, const struct stat *status)
{
	vec_each(guard, &gate->guards)
		if (guards(*guard, status))
			return *guard;
	return NULL;
}

/* Gives the open a ticket if its file may be a new one at a watched path. */
static void check_for_deploy(struct gate *gate, struct held_open *open)
{
	char link[64], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", open->fd);
	(void)!readlink(link, path, sizeof(path) - 1);
	pthread_mutex_lock(&gate->lock);

	const enum likeness likeness = compare_name(gate, text_basename(path));
	const bool is_new = likeness == SAME_STEM && !is_ready(gate, &open->status);
	pthread_mutex_unlock(&gate->lock);

	/* Ignore this file from now on, so that each unrelated file of the directory is held only once. */
	if (likeness == UNLIKE && !find_guard(gate, &open->status) &&
	    llabs(clock_wall_ns() / NS_PER_SECOND - open->status.st_ctim.tv_sec) > SETTLED_SECONDS)
		fanotify_mark(gate->fanotify_fd, FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_EVICTABLE, OPENS,
			      open->fd, NULL);
	if (!is_new || (!open->is_exec && opener_is_ours(open->tid)))
		return;
	pthread_mutex_lock(&gate->lock);
	open->ticket = ++gate->ticket;
	if (gate->started_files.count < MAX_HELD)
		vec_push(&gate->started_files, open->status);
	pthread_mutex_unlock(&gate->lock);
	eventfd_write(gate->setup.arm_fd, 1);
}

/* The wait_for functions return the time until which the open is held at most, or 0 to let it go. */
static int64_t wait_for_deploy(struct gate *gate, struct held_open *open, int64_t now_ns)
{
	const int64_t deadline_ns = open->since_ns + gate->setup.hold_ns;

	pthread_mutex_lock(&gate->lock);

	const bool released = open->ticket <= gate->released || is_ready(gate, &open->status);
	pthread_mutex_unlock(&gate->lock);
	if (!released && now_ns < deadline_ns)
		return deadline_ns;
	if (!released && (open->is_exec || open->kind == OPENER_START || !find_guard(gate, &open->status)))
		gate->setup.missed(gate->setup.context, open->status.st_ino);
	open->ticket = 0;
	return 0;
}

static void judge_opener(struct gate *gate, struct held_open *open, const struct file_guard *first, int64_t now_ns)
{
	struct reader reader = { 0 };

	open->kind = open->is_exec ? OPENER_START : opener_judge(open->tid, first->subject, first->is_library, &reader);
	if (open->kind == OPENER_UNDECIDED && now_ns - open->since_ns > UNDECIDED_NS) {
		open->kind = OPENER_READER;
		reader.pid = procfs_process_of(open->tid);
	}
	vec_each(guard, &gate->guards)
		if (open->kind == OPENER_READER && guards(*guard, &open->status))
			file_guard_note_reader(*guard, &reader);
}

static int64_t wait_for_guards(struct gate *gate, struct held_open *open, int64_t now_ns)
{
	const struct file_guard *first = find_guard(gate, &open->status);
	const int64_t hold_ns = gate->setup.hold_ns;
	int64_t until_ns = 0;

	if (!first)
		return 0;
	if (open->kind == OPENER_UNDECIDED)
		judge_opener(gate, open, first, now_ns);
	if (open->kind == OPENER_UNDECIDED)
		return now_ns + UNDECIDED_PAUSE_NS;
	vec_each(guard, &gate->guards) {
		if (!guards(*guard, &open->status))
			continue;
		if (open->kind == OPENER_READER && file_guard_holds_readers(*guard))
			until_ns = open->since_ns + READER_HOLD_FACTOR * MAX(hold_ns, NS_PER_SECOND);
		else if (open->kind == OPENER_START)
			until_ns = MAX(until_ns, MIN(file_guard_holds_starts(*guard), open->since_ns + hold_ns));
	}
	return until_ns > now_ns ? until_ns : 0;
}

static uint64_t exec_key(const struct held_open *open)
{
	return (uint64_t)open->tid << 32 ^ open->status.st_ino;
}

static void let_go(struct gate *gate, const struct held_open *open)
{
	vec_each(guard, &gate->guards) {
		if (open->kind != OPENER_START || !guards(*guard, &open->status))
			continue;
		file_guard_note_start(*guard, open->tid);
		if (gate->execs.count >= MAX_HELD)
			map_clear(&gate->execs);
		if (open->is_exec)
			map_put(&gate->execs, exec_key(open), gate);
	}
	allow(gate, open->fd);
}

static void take_event(struct gate *gate, const struct fanotify_event_metadata *event)
{
	struct held_open open = { event->fd, event->pid, cached_status(event->fd), clock_monotonic_ns(),
				  .is_exec = event->mask & FAN_OPEN_EXEC_PERM };

	if (!(event->mask & OPENS)) {
		vec_each(guard, &gate->guards)
			if (guards(*guard, &open.status))
				file_guard_note_close(*guard, open.tid);
		close(open.fd);
	} else if (!open.is_exec &&
		   (map_remove(&gate->execs, exec_key(&open)) || syscall(SYS_tgkill, getpid(), open.tid, 0) == 0)) {
		allow(gate, open.fd);
	} else {
		check_for_deploy(gate, &open);
		vec_push(&gate->held, open);
	}
}

static void take_events(struct gate *gate)
{
	struct fanotify_event_metadata events[64];
	ssize_t size = read(gate->fanotify_fd, events, sizeof(events));

	for (const struct fanotify_event_metadata *event = events; FAN_EVENT_OK(event, size);
	     event = FAN_EVENT_NEXT(event, size))
		if (event->fd >= 0)
			take_event(gate, event);
}

/* Looks at the held opens. Returns the longest time that may pass before the next look. */
static int64_t look_at_held(struct gate *gate)
{
	const int64_t now_ns = clock_monotonic_ns();
	int64_t next_ns = now_ns + TICK_NS;
	size_t kept = 0;

	vec_each(open, &gate->held) {
		const int64_t until_ns =
			(open->ticket ? wait_for_deploy(gate, open, now_ns) : 0) ?: wait_for_guards(gate, open, now_ns);

		if (until_ns) {
			next_ns = MIN(next_ns, until_ns);
			gate->held.items[kept++] = *open;
		} else {
			let_go(gate, open);
		}
	}
	gate->held.count = kept;
	return next_ns - now_ns;
}

static int mark(const struct gate *gate, unsigned flags, uint64_t mask, int fd)
{
	return fanotify_mark(gate->fanotify_fd, flags, mask, AT_FDCWD, fd_link(fd).path) < 0 ? -errno : 0;
}

static int carry_out(struct gate *gate, const struct order *order)
{
	struct file_guard *removed = order->removed;
	size_t kept = 0;

	if (order->directory_mask)
		return mark(gate, FAN_MARK_ADD, order->directory_mask, order->fd);
	if (order->added) {
		mark(gate, FAN_MARK_REMOVE | FAN_MARK_IGNORED_MASK, OPENS, order->fd);

		const int r = mark(gate, FAN_MARK_ADD, OPENS | FAN_CLOSE, order->fd);
		if (r == 0)
			vec_push(&gate->guards, order->added);
		return r;
	}
	vec_each(guard, &gate->guards)
		if (*guard != removed)
			gate->guards.items[kept++] = *guard;
	gate->guards.count = kept;
	if (!find_guard(gate, &(struct stat){ .st_dev = removed->device, .st_ino = removed->inode }))
		mark(gate, FAN_MARK_REMOVE, OPENS | FAN_CLOSE, order->fd);
	return 0;
}

/* False once it is time to end. */
static bool take_order(struct gate *gate)
{
	eventfd_t wakeups;

	eventfd_read(gate->wakeup_fd, &wakeups);
	pthread_mutex_lock(&gate->lock);

	struct order *order = gate->order;
	const bool stopping = gate->stopping;
	pthread_mutex_unlock(&gate->lock);
	if (!order)
		return !stopping;

	order->result = carry_out(gate, order);
	pthread_mutex_lock(&gate->lock);
	order->done = true;
	gate->order = NULL;
	pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
	return !stopping;
}

static void serve(struct gate *gate, struct deadman *deadman)
{
	int64_t expected_ns = 0;

	for (bool going = true; going;) {
		const int64_t wait_ns = look_at_held(gate), now_ns = clock_monotonic_ns();
		/* Beyond that many, opens wait in the kernel's queue until the first have had their time. */
		struct pollfd fds[] = { { gate->held.count < MAX_HELD ? gate->fanotify_fd : -1, POLLIN },
					{ gate->wakeup_fd, POLLIN } };

		/* The deadman is not renewed at each open, because the opening process would wait for that too. */
		if (now_ns + wait_ns > expected_ns + TICK_NS / 8) {
			deadman_expect(deadman, TICK_NS);
			expected_ns = now_ns + TICK_NS;
		}
		ppoll(fds, ARRAY_SIZE(fds), &(struct timespec){ wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND },
		      NULL);
		if (fds[0].revents)
			take_events(gate);
		if (fds[1].revents)
			going = take_order(gate);
	}
}

static int open_fanotify(struct gate *gate, struct error *err)
{
	if (own_thread_take_descriptors((int[]){ gate->wakeup_fd, gate->setup.arm_fd, gate->setup.lift_fd }, 3, err) <
	    0)
		return err->code;
	gate->fanotify_fd = fanotify_init(FAN_CLASS_CONTENT | FAN_REPORT_TID | FAN_CLOEXEC | FAN_NONBLOCK |
						  FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
					  O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return gate->fanotify_fd < 0 ? error_set(err, -errno, "fanotify: %m") : 0;
}

static void *gate_main(void *argument)
{
	struct gate *gate = argument;
	struct deadman deadman = { 0 };
	const bool opened = open_fanotify(gate, &gate->failure) == 0 && deadman_open(&deadman, &gate->failure) == 0;

	pthread_setname_np(pthread_self(), "probe-gate");
	own_thread_raise_priority();
	pthread_mutex_lock(&gate->lock);
	gate->started = true;
	pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
	if (opened) {
		serve(gate, &deadman);
		deadman_close(&deadman);
	}
	/* The thread's descriptors are closed as it ends, which lets go of all that is held. */
	return NULL;
}

int gate_new(const struct gate_setup *setup, struct gate **ret, struct error *err)
{
	const int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (wakeup_fd < 0)
		return error_set(err, -errno, "cannot make an eventfd: %m");

	struct gate *gate = xcalloc(1, sizeof(*gate));
	*gate = (struct gate){ .setup = *setup,
			       .wakeup_fd = wakeup_fd,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER };

	int r = own_thread_start(&gate->thread, gate_main, gate);
	if (r < 0) {
		close(wakeup_fd);
		free(gate);
		return error_set(err, r, "cannot start a thread: %m");
	}
	pthread_mutex_lock(&gate->lock);
	while (!gate->started)
		pthread_cond_wait(&gate->changed, &gate->lock);
	pthread_mutex_unlock(&gate->lock);
	if (gate->failure.code) {
		*err = gate->failure;
		gate_free(gate);
		return err->code;
	}
	*ret = gate;
	return 0;
}

void gate_free(struct gate *gate)
{
	if (!gate)
		return;
	pthread_mutex_lock(&gate->lock);
	gate->stopping = true;
	pthread_mutex_unlock(&gate->lock);
	eventfd_write(gate->wakeup_fd, 1);
	pthread_join(gate->thread, NULL);
	close(gate->wakeup_fd);
	gate_rules_clear(&gate->rules);
	vec_clear(&gate->held);
	vec_clear(&gate->guards);
	map_clear(&gate->execs);
	file_states_clear(&gate->started_files);
	free(gate);
}

void gate_wake(struct gate *gate)
{
	eventfd_write(gate->wakeup_fd, 1);
}

static int give_order(struct gate *gate, struct order *order)
{
	pthread_mutex_lock(&gate->lock);
	while (gate->order)
		pthread_cond_wait(&gate->changed, &gate->lock);
	gate->order = order;
	gate_wake(gate);
	while (!order->done)
		pthread_cond_wait(&gate->changed, &gate->lock);
	pthread_mutex_unlock(&gate->lock);
	return order->result; /* NOLINT(clang-analyzer-core.StackAddressEscape): the gate's thread has let go of it */
}

int gate_add_file(struct gate *gate, int fd, struct file_guard *guard)
{
	const struct stat status = cached_status(fd);

	guard->device = status.st_dev;
	guard->inode = status.st_ino;
	guard->lift_fd = gate->setup.lift_fd;
	guard->arm_fd = gate->setup.arm_fd;
	return give_order(gate, &(struct order){ fd, .added = guard });
}

void gate_remove_file(struct gate *gate, int fd, struct file_guard *guard)
{
	give_order(gate, &(struct order){ fd, .removed = guard });
}

int gate_add_directory(struct gate *gate, int fd, bool libraries)
{
	return give_order(gate,
			  &(struct order){ fd, FAN_EVENT_ON_CHILD | (libraries ? FAN_OPEN_PERM : FAN_OPEN_EXEC_PERM) });
}

uint64_t gate_ticket(struct gate *gate, struct file_states *started)
{
	LOCK_SCOPE(&gate->lock);
	vec_each(status, &gate->started_files)
		vec_push(started, *status);
	gate->started_files.count = 0;
	return gate->ticket;
}

void gate_release(struct gate *gate, const struct gate_rules *rules, uint64_t ticket)
{
	LOCK_SCOPE(&gate->lock);
	gate_rules_clear(&gate->rules);
	vec_each(name, &rules->names)
		vec_push(&gate->rules.names, xstrdup(*name));
	vec_each(status, &rules->ready)
		vec_push(&gate->rules.ready, *status);
	if (gate->released < gate->ticket)
		gate_wake(gate);
	gate->released = MAX(gate->released, ticket);
}
