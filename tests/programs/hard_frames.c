/*
 * Reaches its work through the frames that are hard to unwind: a signal handler, a realigned stack, alloca, a callback
 * from libc, the vDSO, stubs, a leaf and a named thread. It spends about argv[1] milliseconds in each.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define FRAME __attribute__((noipa))

static long work_ms;
static volatile long sink;

static long now_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FRAME static long leaf(long value)
{
	return value * value / 7 % 1000;
}

FRAME static void spin(void)
{
	for (const long end = now_ms(CLOCK_THREAD_CPUTIME_ID) + work_ms; now_ms(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 3000; i++)
			sink += leaf(now_ms(CLOCK_MONOTONIC_COARSE));
}

FRAME static void handle(int number)
{
	spin();
	sink += number;
}

FRAME static void signalled(void)
{
	signal(SIGUSR1, handle);
	sink += raise(SIGUSR1);
}

FRAME static void realigned(size_t size, long a, long b, long c, long d, long e, long on_stack)
{
	_Alignas(64) volatile long aligned[8] = { a + b + c + d + e };
	volatile char *more = alloca(size);

	*more = 1;
	spin();
	sink += aligned[0] + *more + on_stack;
}

FRAME static int compare(const void *left, const void *right)
{
	spin();
	return *(const int *)left - *(const int *)right;
}

FRAME static void deep(int levels, size_t frame_bytes)
{
	volatile char *room = alloca(frame_bytes);

	for (size_t i = 0; i < frame_bytes; i++)
		room[i] = 0;
	if (levels)
		deep(levels - 1, frame_bytes);
	else
		spin();
	sink += *room;
}

FRAME static void *threaded(void *unused)
{
	prctl(PR_SET_NAME, "second");
	spin();
	return unused;
}

int main(int argc, char **argv)
{
	int pair[] = { argc, 1 };
	pthread_t thread;

	work_ms = strtol(argv[1], NULL, 10);
	if (argc > 3) {
		deep((int)strtol(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
		return 0;
	}
	signalled();
	realigned((size_t)argc * 50, 1, 2, 3, 4, 5, 6);
	qsort(pair, 2, sizeof(*pair), compare);
	return pthread_create(&thread, NULL, threaded, NULL) || pthread_join(thread, NULL);
}
