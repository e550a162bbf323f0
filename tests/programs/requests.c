/*
 * Handles requests. With -DREGRESSED, reply() clears a large buffer for each, as parse() always does with a small one.
 *   requests COUNT          a job
 *   requests COUNT SWING    a service: about COUNT every 5 ms, under a load that wanders by the factor e^SWING
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "spin.h"

static char buffer[1 << 20];
static void *(*volatile clear)(void *, int, size_t) = memset;

__attribute__((noipa)) static void parse(void)
{
	clear(buffer, 1, 1 << 16);
	SPIN(4000, 1)
}

__attribute__((noipa)) static void reply(void)
{
#ifdef REGRESSED
	clear(buffer, 2, sizeof(buffer));
#endif
	SPIN(2000, 2)
}

int main(int argc, char **argv)
{
	struct timespec next;
	double level = 0;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (;;) {
		for (long left = lround(atof(argv[1]) * exp(level)); left > 0; left--) {
			parse();
			reply();
		}
		if (argc < 3)
			return 0;
		/* It forgets its level in about 100 ms. */
		level = 0.95 * level + atof(argv[2]) * 1.08 * (drand48() - 0.5);
		/* The pauses vary, so that they do not keep time with the sampling. */
		next.tv_nsec += 4000000 + lrand48() % 2000000;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}
