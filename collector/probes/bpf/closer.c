#include "collector/probes/bpf/closer.h"

#include <time.h>

#include "collector/lock.h"

/* Enough for 2,000 closes a second. */
#define MAX_THREADS 256
#define STACK_BYTES (256 * KIB)

struct closing {
	struct closer *closer;
	int fd;
};

static void *close_one(void *argument)
{
	const struct closing closing = *(struct closing *)argument;

	close(closing.fd);
	free(argument);
	pthread_mutex_lock(&closing.closer->lock);
	closing.closer->busy--;
	pthread_cond_broadcast(&closing.closer->closed);
	pthread_mutex_unlock(&closing.closer->lock);
	return NULL;
}

/* Returns once the thread has had no CPU time for a moment, or has ended. */
static void wait_until_asleep(pthread_t thread)
{
	struct timespec before = { 0 }, now;
	clockid_t clock;

	if (pthread_getcpuclockid(thread, &clock) != 0)
		return;
	for (;; before = now) {
		usleep(100);
		if (clock_gettime(clock, &now) < 0 ||
		    (now.tv_nsec && now.tv_sec == before.tv_sec && now.tv_nsec == before.tv_nsec))
			return;
	}
}

static void start_closing(struct closer *closer, int fd, bool in_turn)
{
	pthread_attr_t attributes;
	pthread_t thread;

	if (fd < 0)
		return;

	struct closing *closing = xcalloc(1, sizeof(*closing));
	*closing = (struct closing){ closer, fd };
	pthread_mutex_lock(&closer->lock);
	closer->busy++;
	pthread_mutex_unlock(&closer->lock);

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	if (pthread_create(&thread, &attributes, close_one, closing) == 0) {
		if (in_turn)
			wait_until_asleep(thread);
		pthread_detach(thread);
	} else {
		close_one(closing);
	}
	pthread_attr_destroy(&attributes);
}

void closer_close(struct closer *closer, int fd)
{
	start_closing(closer, fd, false);
}

void closer_close_in_turn(struct closer *closer, int fd)
{
	start_closing(closer, fd, true);
}

static void wait_for_fewer(struct closer *closer, size_t limit)
{
	LOCK_SCOPE(&closer->lock);
	while (closer->busy >= limit)
		pthread_cond_wait(&closer->closed, &closer->lock);
}

void closer_wait_for_room(struct closer *closer)
{
	wait_for_fewer(closer, MAX_THREADS);
}

void closer_wait_for_all(struct closer *closer)
{
	wait_for_fewer(closer, 1);
}
