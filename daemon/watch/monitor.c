#include "daemon/watch/monitor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <time.h>

#include "collector/live/collector.h"

#define TICK_NS (250 * NS_PER_MS)
#define IDLE_TICK_NS (4 * NS_PER_SECOND)
/* Watched time is entered in the ledger this often, as the rest is lost if a file is rewritten or its probes fail. */
#define ACCOUNT_NS (10 * NS_PER_SECOND)
/* A look for more probes than this is too dear for each answer, which then rests on the last regular one. */
#define LARGE_PROBES 250000
/* The least time between two rounds, so that a flood of starts cannot keep the lock from others. */
#define MIN_PAUSE_NS NS_PER_MS

static struct watched_build *find_build(const struct monitor *monitor, const char *key)
{
	vec_each(build, &monitor->builds)
		if (streq((*build)->key, key))
			return *build;
	return NULL;
}

void monitor_add_file(struct monitor *monitor, struct watched_file *file, const char *path)
{
	struct watched_build *build = find_build(monitor, file->plan.build);

	if (!build) {
		build = build_new(&monitor->journal, monitor->setup.config, file->plan.build, path);
		build->stopped = monitor->stopping;
		vec_push(&monitor->builds, build);
	}
	build_add_file(build, file);
	monitor_wake(monitor);
}

void monitor_remove_file(struct monitor *monitor, struct watched_file *file, enum watch_state marker)
{
	struct watched_build *build = file->build;

	build_remove_file(build, file, marker);
	if (build->files.count)
		return;
	vec_each(slot, &monitor->builds)
		if (*slot == build)
			*slot = monitor->builds.items[--monitor->builds.count];
	build_free(build);
}

void monitor_wake(struct monitor *monitor)
{
	eventfd_write(monitor->wake_fd, 1);
}

int64_t monitor_pause_ns(const struct monitor *monitor, int64_t least_ns, int64_t most_ns)
{
	return MIN(MAX((clock_monotonic_ns() - monitor->active_ns) / 2, least_ns), most_ns);
}

static void take_twins(struct monitor *monitor)
{
	CLEANUP(twins_clear) struct twins twins = mappings_take_twins(&monitor->context.mappings);

	vec_each(twin, &twins)
		vec_each(build, &monitor->builds)
			build_note_twin(*build, twin);
}

static bool is_large(const struct watched_build *build)
{
	return build->files.count && build->files.items[0]->plan.probes.count > LARGE_PROBES;
}

void monitor_account(struct monitor *monitor, bool exact)
{
	take_twins(monitor);
	vec_each(build, &monitor->builds)
		build_account(*build, exact && !is_large(*build));
}

/* An exit or start after a quiet time may be the restart after a deploy, so the paths are followed at once. */
static void note_activity(struct monitor *monitor)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - monitor->active_ns > TICK_NS)
		eventfd_write(monitor->follow_fd, 1);
	monitor->active_ns = now_ns;
}

static void wait_for_news(struct monitor *monitor)
{
	int64_t tick_ns = monitor_pause_ns(monitor, TICK_NS, IDLE_TICK_NS);
	int timeout_ms = monitor->builds.count ? (int)(tick_ns / NS_PER_MS) : -1;
	struct epoll_event events[64];
	eventfd_t wakes;

	pthread_mutex_unlock(&monitor->lock);
	if (tick_ns == TICK_NS)
		nanosleep(&(struct timespec){ .tv_nsec = MIN_PAUSE_NS }, NULL);

	bool woken = epoll_wait(monitor->context.epoll_fd, events, ARRAY_SIZE(events), timeout_ms) > 0;
	eventfd_read(monitor->wake_fd, &wakes);
	pthread_mutex_lock(&monitor->lock);
	if (woken)
		note_activity(monitor);
}

static bool is_due(int64_t *last_ns, int64_t interval_ns)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - *last_ns < interval_ns)
		return false;
	*last_ns = now_ns;
	return true;
}

static void *monitor_main(void *context)
{
	struct monitor *monitor = context;
	int64_t checked_ns = 0, accounted_ns = 0;

	pthread_setname_np(pthread_self(), "profd-watch");
	pthread_mutex_lock(&monitor->lock);
	for (; !monitor->stopping; wait_for_news(monitor)) {
		const bool check = is_due(&checked_ns, TICK_NS);

		take_twins(monitor);
		vec_each(build, &monitor->builds) {
			if (build_listen(*build))
				eventfd_write(monitor->follow_fd, 1);
			if (check && build_check_budgets(*build))
				note_activity(monitor);
			if (check && (shares_wait_ns(*build) <= 0 || slices_is_due(*build)))
				eventfd_write(monitor->follow_fd, 1);
		}
		if (is_due(&accounted_ns, ACCOUNT_NS))
			monitor_account(monitor, false);
		if (journal_take_voided(&monitor->journal))
			collector_request_flush(monitor->setup.collector);
	}
	pthread_mutex_unlock(&monitor->lock);
	return NULL;
}

int monitor_start(struct monitor *monitor, struct monitor_setup setup, struct planner planner, struct error *err)
{
	*monitor = (struct monitor){
		.setup = setup,
		.context = { planner, epoll_create1(EPOLL_CLOEXEC), .mappings.lock = PTHREAD_MUTEX_INITIALIZER,
			     .holders = { collector_target(setup.collector),
					  .start_up_ns = setup.config->start_up_ns } },
		.cancel = { -1, -1 },
		.follow_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	pthread_mutex_init(&monitor->lock, NULL);
	monitor->context.lookout = (struct lookout){ { setup.config->hold_ns, monitor->follow_fd, monitor->wake_fd,
						       mappings_note_start, &monitor->context.mappings },
						     inotify_init1(IN_CLOEXEC | IN_NONBLOCK) };
	if (monitor->follow_fd < 0 ||
	    epoll_ctl(monitor->context.epoll_fd, EPOLL_CTL_ADD, monitor->wake_fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, monitor->cancel) < 0)
		return error_set(err, -errno, "cannot create a socket: %m");
	monitor->context.cancel_fd = monitor->cancel[0];
	monitor->context.mappings.wake_fd = monitor->wake_fd;

	int r = -pthread_create(&monitor->thread, NULL, monitor_main, monitor);
	if (r < 0)
		return error_set(err, r, "cannot start a thread: %m");
	monitor->running = true;
	return 0;
}

void monitor_stop(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->lock);
	monitor->stopping = true;
	shutdown(monitor->cancel[1], SHUT_RDWR);
	eventfd_write(monitor->follow_fd, 1);
	eventfd_write(monitor->wake_fd, 1);
	take_twins(monitor);
	vec_each(build, &monitor->builds)
		build_begin_stop(*build, !monitor->setup.lasts);
	vec_each(build, &monitor->builds)
		build_disarm(*build);
	pthread_mutex_unlock(&monitor->lock);
}

void monitor_clear(struct monitor *monitor)
{
	if (monitor->running)
		pthread_join(monitor->thread, NULL);
	vec_each(build, &monitor->builds)
		build_free(*build);
	vec_clear(&monitor->builds);
	lookout_end_gates(&monitor->context.lookout);
	closep(&monitor->context.lookout.inotify_fd);
	journal_clear(&monitor->journal);
	mappings_clear(&monitor->context.mappings);
	map_clear(&monitor->context.holders.watched_inodes);
	seen_starts_clear(&monitor->context.holders.starts);
	closep(&monitor->follow_fd);
	closep(&monitor->context.epoll_fd);
	closep(&monitor->wake_fd);
	closep(&monitor->cancel[0]);
	closep(&monitor->cancel[1]);
}
