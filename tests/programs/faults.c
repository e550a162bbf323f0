/*
 * Preloaded into profd, and so into its workers. PROFD_FAULTS names a file of four 64-bit words, which the test
 * rewrites as it goes: seconds to add to the wall clock, the signal that a new worker sends itself if it identifies a
 * file, the same if it answers a query, and seconds that have passed for watches and history.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *faults;

__attribute__((constructor)) static void begin(int argc, char **argv)
{
	int fd = open(getenv("PROFD_FAULTS"), O_RDONLY);

	faults = mmap(NULL, 4 * sizeof(*faults), PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	if (strcmp(argv[0], "profd-worker") == 0)
		raise((int)faults[argc > 1 ? 2 : 1]);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	int r = (int)syscall(SYS_clock_gettime, clock, time);

	if (faults && clock == CLOCK_REALTIME)
		time->tv_sec += faults[0];
	if (faults && (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_BOOTTIME))
		time->tv_sec += faults[3];
	return r;
}
