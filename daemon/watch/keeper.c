#include "daemon/watch/keeper.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <time.h>

#define TICK_NS (250 * NS_PER_MS)
#define IDLE_TICK_NS (3 * NS_PER_SECOND)
/* While nothing but watched time is new, it is stored once in this many flush intervals. */
#define CHECKPOINT_FLUSHES 60
/* What is not accounted is lost if a file is rewritten or its probes fail. */
#define ACCOUNT_NS (10 * NS_PER_SECOND)
/* Between two rounds, so that a flood of starts cannot keep the lock from others. */
#define BREATH_NS NS_PER_MS

struct build *keeper_find(const struct keeper *keeper, int64_t binary_id)
{
	vec_each(build, &keeper->builds)
		if ((*build)->ledger.key.binary_id == binary_id)
			return *build;
	return NULL;
}

void keeper_add(struct keeper *keeper, struct build *build)
{
	build->stopped = keeper->stopping;
	vec_push(&keeper->builds, build);
	keeper_stir(keeper);
}

void keeper_stir(struct keeper *keeper)
{
	eventfd_write(keeper->wake_fd, 1);
}

int64_t keeper_pause_ns(const struct keeper *keeper, int64_t least_ns, int64_t most_ns)
{
	return MIN(MAX((clock_monotonic_ns() - keeper->stirred_ns) / 2, least_ns), most_ns);
}

int keeper_flush(struct keeper *keeper, struct error *err)
{
	struct store *store = keeper->service->store;
	size_t kept = 0;

	if (!keeper->builds.count)
		return 0;
	vec_each(build, &keeper->builds)
		build_account(*build);
	store_begin(store, STORE_WRITE);
	vec_each(build, &keeper->builds)
		ledger_write(&(*build)->ledger, store);
	if (store_end(store, err) < 0) {
		error_prefix(err, "the newest probe evidence is not stored");
		if (!keeper->failure.code)
			log_line("%s", err->message);
		keeper->failure = *err;
		return err->code;
	}
	keeper->failure.code = 0;
	vec_each(build, &keeper->builds) {
		ledger_written(&(*build)->ledger);
		if ((*build)->files.count)
			keeper->builds.items[kept++] = *build;
		else
			build_free(*build);
	}
	keeper->builds.count = kept;
	return 0;
}

/* The first exit or start after a quiet time may be the restart that follows a deploy, so paths are followed at once.
 */
static void note_stir(struct keeper *keeper)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - keeper->stirred_ns > TICK_NS)
		pthread_cond_broadcast(&keeper->changed);
	keeper->stirred_ns = now_ns;
}

static void wait_for_news(struct keeper *keeper)
{
	int64_t tick_ns = keeper_pause_ns(keeper, TICK_NS, IDLE_TICK_NS);
	int timeout_ms = keeper->builds.count ? (int)(tick_ns / NS_PER_MS) : -1;
	struct signalfd_siginfo received;
	struct epoll_event events[64];
	eventfd_t wakes;

	pthread_mutex_unlock(&keeper->lock);
	if (tick_ns == TICK_NS)
		nanosleep(&(struct timespec){ .tv_nsec = BREATH_NS }, NULL);

	bool rang = epoll_wait(keeper->doorbell.epoll_fd, events, ARRAY_SIZE(events), timeout_ms) > 0;
	eventfd_read(keeper->wake_fd, &wakes);
	while (read(keeper->signal_fd, &received, sizeof(received)) > 0)
		continue;
	pthread_mutex_lock(&keeper->lock);
	if (rang)
		note_stir(keeper);
}

static bool has_news(const struct keeper *keeper)
{
	vec_each(build, &keeper->builds)
		if (!(*build)->files.count || ledger_has_news(&(*build)->ledger))
			return true;
	return false;
}

static bool is_due(int64_t *last_ns, int64_t interval_ns)
{
	int64_t now_ns = clock_monotonic_ns();

	if (now_ns - *last_ns < interval_ns)
		return false;
	*last_ns = now_ns;
	return true;
}

static sigset_t lease_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	return signals;
}

static void *keeper_main(void *context)
{
	struct keeper *keeper = context;
	int64_t checked_ns = 0, accounted_ns = 0, flushed_ns = 0, stored_ns = 0;
	sigset_t signals = lease_signals();
	struct error err;

	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	pthread_setname_np(pthread_self(), "profd-watch");
	/* A signalfd wakes only those who poll it for their own signals, so this thread must be the one to add it. */
	epoll_ctl(keeper->doorbell.epoll_fd, EPOLL_CTL_ADD, keeper->signal_fd, &(struct epoll_event){ EPOLLIN });
	pthread_mutex_lock(&keeper->lock);
	keeper->doorbell.thread_id = gettid();
	pthread_cond_broadcast(&keeper->changed);
	for (; !keeper->stopping; wait_for_news(keeper)) {
		bool check = is_due(&checked_ns, TICK_NS), account = is_due(&accounted_ns, ACCOUNT_NS);

		vec_each(build, &keeper->builds) {
			if (build_listen(*build))
				pthread_cond_broadcast(&keeper->changed);
			if (check && build_check_budgets(*build))
				note_stir(keeper);
			if (account)
				build_account(*build);
		}

		int64_t interval_ns = keeper->service->config->flush_interval_ns;
		if (!is_due(&flushed_ns, interval_ns))
			continue;
		vec_each(build, &keeper->builds)
			build_account(*build);
		accounted_ns = flushed_ns;
		if (is_due(&stored_ns, has_news(keeper) ? 0 : CHECKPOINT_FLUSHES * interval_ns))
			keeper_flush(keeper, &err);
	}
	pthread_mutex_unlock(&keeper->lock);
	return NULL;
}

int keeper_start(struct keeper *keeper, const struct service *service, struct error *err)
{
	sigset_t signals = lease_signals();

	*keeper = (struct keeper){
		.service = service,
		.cancel = { -1, -1 },
		.doorbell.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	pthread_mutex_init(&keeper->lock, NULL);
	pthread_cond_init(&keeper->changed, NULL);
	if (keeper->signal_fd < 0 ||
	    epoll_ctl(keeper->doorbell.epoll_fd, EPOLL_CTL_ADD, keeper->wake_fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, keeper->cancel) < 0)
		return error_set(err, -errno, "cannot create a socket: %m");

	int r = -pthread_create(&keeper->thread, NULL, keeper_main, keeper);
	if (r < 0)
		return error_set(err, r, "cannot start a thread: %m");
	keeper->running = true;
	pthread_mutex_lock(&keeper->lock);
	while (!keeper->doorbell.thread_id)
		pthread_cond_wait(&keeper->changed, &keeper->lock);
	pthread_mutex_unlock(&keeper->lock);
	return 0;
}

void keeper_stop(struct keeper *keeper)
{
	struct error err;

	pthread_mutex_lock(&keeper->lock);
	keeper->stopping = true;
	shutdown(keeper->cancel[1], SHUT_RDWR);
	pthread_cond_broadcast(&keeper->changed);
	eventfd_write(keeper->wake_fd, 1);
	vec_each(build, &keeper->builds)
		build_begin_stop(*build);
	vec_each(build, &keeper->builds)
		build_disarm(*build);
	keeper_flush(keeper, &err);
	pthread_mutex_unlock(&keeper->lock);
}

void keeper_clear(struct keeper *keeper)
{
	if (keeper->running)
		pthread_join(keeper->thread, NULL);
	vec_each(build, &keeper->builds)
		build_free(*build);
	vec_clear(&keeper->builds);
	closep(&keeper->doorbell.epoll_fd);
	closep(&keeper->signal_fd);
	closep(&keeper->wake_fd);
	closep(&keeper->cancel[0]);
	closep(&keeper->cancel[1]);
}
