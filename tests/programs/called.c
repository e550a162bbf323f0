/*
 * Spins in heavy(), below a known chain of calls and with a secret on its stack. The arguments are the milliseconds of
 * CPU time to use, and optionally the name of a thread to do it in, which first waits for a line of input.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "spin.h"

static long milliseconds;

__attribute__((noipa)) static void inner(void)
{
	volatile char secret[256];
	struct timespec used = { 0 };

	for (unsigned i = 0; i < sizeof(secret); i++)
		secret[i] = (char)('a' + i * i % 23);
	while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds) {
		heavy(500000);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	}
}

__attribute__((noipa)) static void *outer(void *name)
{
	if (name) {
		pthread_setname_np(pthread_self(), name);
		puts("named");
		fflush(stdout);
		getchar();
	}
	inner();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	milliseconds = atol(argv[1]);
	if (argc < 3)
		return outer(NULL) != NULL;
	return pthread_create(&thread, NULL, outer, argv[2]) || pthread_join(thread, NULL);
}
