/*
 * The two functions that a workload divides its time between. They refer to no data, so a copy runs anywhere.
 * A build tells itself apart from others with -DSALT=N, and renames them with -Dheavy=NAME -Dlight=NAME.
 */
#pragma once

#ifndef SALT
#define SALT 1
#endif
#ifndef HEAVY_PLACE
#define HEAVY_PLACE
#endif
#ifndef LIGHT_PLACE
#define LIGHT_PLACE
#endif

#define SPIN(rounds, factor)                                                                                           \
	for (unsigned long i = 0, x = 0; i < (rounds); i++) {                                                          \
		x = x * x + (factor) + SALT;                                                                           \
		__asm__ volatile("" : "+r"(x));                                                                        \
	}

void heavy(unsigned long rounds);
void light(unsigned long rounds);

__attribute__((noinline, HEAVY_PLACE)) void heavy(unsigned long rounds)
{
	SPIN(rounds, 20)
}

__attribute__((noinline, LIGHT_PLACE)) void light(unsigned long rounds)
{
	SPIN(rounds, 40)
}
