#include "collector/probes/tracefs/links.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "collector/lock.h"
#include "collector/probes/own_thread.h"
#include "collector/probes/tracefs/group.h"

#define QUIET_NS (200 * NS_PER_MS)
/* Closed links slow down defining and stopping. Beyond this many, making one waits until another is gone. */
#define MAX_CLOSED 32
/* A killed process releases its descriptors from the highest down, and the switches must not wait for the anchors. */
#define FIRST_SWITCH_FD 512

struct trace_link {
	uint64_t number;
	int id, program_fd;
	int anchor; /* or -errno */
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t active;	     /* calls that make or close a link */
	int64_t quiet_at_ns; /* monotonic */
	size_t closed;	     /* links that are still defined */
	size_t deleting;     /* of those */
	size_t waiting;	     /* threads that wait for one of them to go */
	uint64_t deleted;
	size_t finishing; /* threads that wait for all of them to go */
} all = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static int open_event(int id, pid_t pid, int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr), .config = (uint64_t)id, .disabled = 1
	};
	const int fd = (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* While this thread lives, the probes are set in our own mappings, and that makes the kernel check them. */
static void *open_anchor(void *argument)
{
	struct trace_link *link = argument;
	CLEANUP(closep) int fd = open_event(link->id, 0, -1);

	link->anchor = fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, link->program_fd) < 0 ? -errno : TAKE_FD(fd);
	return NULL;
}

/* The event's program runs on every CPU, whichever this names. */
static int open_switch(int id)
{
	CLEANUP(closep) int fd = open_event(id, -1, MAX(sched_getcpu(), 0));
	const int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FIRST_SWITCH_FD);

	return moved < 0 ? TAKE_FD(fd) : moved;
}

static void delete_link(struct trace_link *link)
{
	closep(&link->anchor);
	trace_group_delete(link->number);
	free(link);
}

static void wait_for_turn(void)
{
	LOCK_SCOPE(&all.lock);
	while (!all.finishing &&
	       (all.deleting || (!all.waiting && (all.active || clock_monotonic_ns() < all.quiet_at_ns)))) {
		const int64_t until_ns = clock_monotonic_ns() + QUIET_NS;

		pthread_cond_clockwait(&all.changed, &all.lock, CLOCK_MONOTONIC,
				       &(struct timespec){ until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND });
	}
	all.deleting++;
}

static void *delete_later(void *link)
{
	pthread_setname_np(pthread_self(), "probe-deleter");
	wait_for_turn();
	delete_link(link);

	LOCK_SCOPE(&all.lock);
	all.deleting--;
	all.closed--;
	all.deleted++;
	all.waiting = 0;
	pthread_cond_broadcast(&all.changed);
	return NULL;
}

static void begin_call(bool needs_room)
{
	LOCK_SCOPE(&all.lock);
	all.active++;
	if (!needs_room || all.closed < MAX_CLOSED)
		return;
	all.waiting++;
	pthread_cond_broadcast(&all.changed);
	for (const uint64_t before = all.deleted; all.deleted == before;)
		pthread_cond_wait(&all.changed, &all.lock);
}

static void end_call(void)
{
	LOCK_SCOPE(&all.lock);
	all.active--;
	all.quiet_at_ns = clock_monotonic_ns() + QUIET_NS;
}

static int switch_on(struct trace_links *links, struct trace_link *link)
{
	pthread_t thread;
	int r = own_thread_start(&thread, open_anchor, link);

	if (r == 0) {
		pthread_join(thread, NULL);
		r = link->anchor < 0 ? link->anchor : open_switch(link->id);
	}
	if (r < 0) {
		delete_link(link);
		return r;
	}

	LOCK_SCOPE(&all.lock);
	map_put(&links->by_switch, (uint64_t)r, link);
	return r;
}

int trace_link_open(struct trace_links *links, int program_fd, const char *path, const uint64_t *offsets, size_t count)
{
	uint64_t number;

	begin_call(true);

	int r = trace_group_define(path, offsets, count, &number);
	if (r >= 0) {
		struct trace_link *link = xcalloc(1, sizeof(*link));

		*link = (struct trace_link){ number, r, program_fd, -1 };
		r = switch_on(links, link);
	}
	end_call();
	return r;
}

void trace_link_close(struct trace_links *links, int link)
{
	pthread_t thread;

	if (link < 0)
		return;
	begin_call(false);
	pthread_mutex_lock(&all.lock);
	struct trace_link *closed = map_remove(&links->by_switch, (uint64_t)link);
	pthread_mutex_unlock(&all.lock);
	close(link);

	/* The new thread needs the lock before it can count the link as gone. */
	pthread_mutex_lock(&all.lock);
	const bool is_deferred = own_thread_start(&thread, delete_later, closed) == 0;
	all.closed += is_deferred;
	pthread_mutex_unlock(&all.lock);
	if (is_deferred)
		pthread_detach(thread);
	else
		delete_link(closed);
	end_call();
}

void trace_links_finish(void)
{
	LOCK_SCOPE(&all.lock);
	all.finishing++;
	pthread_cond_broadcast(&all.changed);
	while (all.closed)
		pthread_cond_wait(&all.changed, &all.lock);
	all.finishing--;
}
