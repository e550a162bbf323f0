#include "daemon/watch/monitor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>

#include "collector/live/collector.h"

#define TICK_NS (250 * NS_PER_MS)
#define IDLE_TICK_NS (4 * NS_PER_SECOND)
/* What is not accounted is lost if a file is rewritten or its probes fail. */
#define ACCOUNT_NS (10 * NS_PER_SECOND)
/* Between two rounds, so that a flood of starts cannot keep the lock from others. */
#define BREATH_NS NS_PER_MS

static struct build *find_build(const struct keeper *keeper, const char *key)
{
	vec_each(build, &keeper->builds)
		if (streq((*build)->key, key))
			return *build;
	return NULL;
}

void keeper_add_file(struct keeper *keeper, struct watched_file *file, const char *path)
{
	struct build *build = find_build(keeper, file->plan.build);

	if (!build) {
		build = build_new(&keeper->journal, &keeper->context.service->config->watch, file->plan.build, path);
		build->stopped = keeper->stopping;
		vec_push(&keeper->builds, build);
	}
	build_add_file(build, file);
	keeper_stir(keeper);
}

void keeper_remove_file(struct keeper *keeper, struct watched_file *file, enum watch_state marker)
{
	struct build *build = file->build;

	build_remove_file(build, file, marker);
	if (build->files.count)
		return;
	vec_each(slot, &keeper->builds)
		if (*slot == build)
			*slot = keeper->builds.items[--keeper->builds.count];
	build_free(build);
}

void keeper_stir(struct keeper *keeper)
{
	eventfd_write(keeper->wake_fd, 1);
}

int64_t keeper_pause_ns(const struct keeper *keeper, int64_t least_ns, int64_t most_ns)
{
	return MIN(MAX((clock_monotonic_ns() - keeper->stirred_ns) / 2, least_ns), most_ns);
}

static void take_twins(struct keeper *keeper)
{
	CLEANUP(twins_clear) struct twins twins = mappings_take_twins(&keeper->context.mappings);

	vec_each(twin, &twins)
		vec_each(build, &keeper->builds)
			build_note_twin(*build, twin);
}

void keeper_account(struct keeper *keeper, bool exact)
{
	take_twins(keeper);
	vec_each(build, &keeper->builds)
		build_account(*build, exact);
}

/* The first exit or start after a quiet time may be the restart that follows a deploy, so paths are followed at once.
 */
static void note_stir(struct keeper *keeper)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - keeper->stirred_ns > TICK_NS)
		eventfd_write(keeper->follow_fd, 1);
	keeper->stirred_ns = now_ns;
}

static void wait_for_news(struct keeper *keeper)
{
	int64_t tick_ns = keeper_pause_ns(keeper, TICK_NS, IDLE_TICK_NS);
	int timeout_ms = keeper->builds.count ? (int)(tick_ns / NS_PER_MS) : -1;
	struct epoll_event events[64];
	eventfd_t wakes;

	pthread_mutex_unlock(&keeper->lock);
	if (tick_ns == TICK_NS)
		nanosleep(&(struct timespec){ .tv_nsec = BREATH_NS }, NULL);

	bool rang = epoll_wait(keeper->context.epoll_fd, events, ARRAY_SIZE(events), timeout_ms) > 0;
	eventfd_read(keeper->wake_fd, &wakes);
	pthread_mutex_lock(&keeper->lock);
	if (rang)
		note_stir(keeper);
}

static bool is_due(int64_t *last_ns, int64_t interval_ns)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - *last_ns < interval_ns)
		return false;
	*last_ns = now_ns;
	return true;
}

static void *keeper_main(void *context)
{
	struct keeper *keeper = context;
	int64_t checked_ns = 0, accounted_ns = 0;

	pthread_setname_np(pthread_self(), "profd-watch");
	pthread_mutex_lock(&keeper->lock);
	for (; !keeper->stopping; wait_for_news(keeper)) {
		const bool check = is_due(&checked_ns, TICK_NS);

		take_twins(keeper);
		vec_each(build, &keeper->builds) {
			if (build_listen(*build))
				eventfd_write(keeper->follow_fd, 1);
			if (check && build_check_budgets(*build))
				note_stir(keeper);
		}
		if (is_due(&accounted_ns, ACCOUNT_NS))
			keeper_account(keeper, false);
		if (journal_take_voided(&keeper->journal))
			collector_request_flush(keeper->context.service->collector);
	}
	pthread_mutex_unlock(&keeper->lock);
	return NULL;
}

int keeper_start(struct keeper *keeper, const struct service *service, struct error *err)
{
	*keeper = (struct keeper){
		.context = { service, epoll_create1(EPOLL_CLOEXEC), .mappings.lock = PTHREAD_MUTEX_INITIALIZER,
			     .holders.scope = collector_target(service->collector) },
		.cancel = { -1, -1 },
		.follow_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	pthread_mutex_init(&keeper->lock, NULL);
	lookout_init(&keeper->context.lookout,
		     &(struct gate_setup){ service->config->watch.hold_ns, keeper->follow_fd, keeper->wake_fd,
					   mappings_note_start, &keeper->context.mappings });
	if (keeper->follow_fd < 0 ||
	    epoll_ctl(keeper->context.epoll_fd, EPOLL_CTL_ADD, keeper->wake_fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, keeper->cancel) < 0)
		return error_set(err, -errno, "cannot create a socket: %m");
	keeper->context.cancel_fd = keeper->cancel[0];
	keeper->context.mappings.wake_fd = keeper->wake_fd;

	int r = -pthread_create(&keeper->thread, NULL, keeper_main, keeper);
	if (r < 0)
		return error_set(err, r, "cannot start a thread: %m");
	keeper->running = true;
	return 0;
}

void keeper_stop(struct keeper *keeper)
{
	pthread_mutex_lock(&keeper->lock);
	keeper->stopping = true;
	shutdown(keeper->cancel[1], SHUT_RDWR);
	eventfd_write(keeper->follow_fd, 1);
	eventfd_write(keeper->wake_fd, 1);
	take_twins(keeper);
	vec_each(build, &keeper->builds)
		build_begin_stop(*build, keeper->context.service->role != SERVICE_DAEMON);
	vec_each(build, &keeper->builds)
		build_disarm(*build);
	pthread_mutex_unlock(&keeper->lock);
}

void keeper_clear(struct keeper *keeper)
{
	if (keeper->running)
		pthread_join(keeper->thread, NULL);
	vec_each(build, &keeper->builds)
		build_free(*build);
	vec_clear(&keeper->builds);
	lookout_clear(&keeper->context.lookout);
	journal_clear(&keeper->journal);
	mappings_clear(&keeper->context.mappings);
	map_clear(&keeper->context.holders.watched_inodes);
	seen_starts_clear(&keeper->context.holders.starts);
	closep(&keeper->follow_fd);
	closep(&keeper->context.epoll_fd);
	closep(&keeper->wake_fd);
	closep(&keeper->cancel[0]);
	closep(&keeper->cancel[1]);
}
