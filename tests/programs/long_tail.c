/* 256 functions of several shapes, the nth called about 1/n^2 of the time, in a steady mix: long_tail ROUNDS. */
#include <stdlib.h>

static volatile unsigned sink;

#define DEFINE(n)                                                                                                      \
	__attribute__((noinline)) static void step_##n(unsigned x)                                                     \
	{                                                                                                              \
		for (unsigned i = 0; i < 2 + (x & 3); i++) {                                                           \
			sink += 0##n;                                                                                  \
			if (0##n % 2 && x & 4)                                                                         \
				sink ^= x;                                                                             \
			if (0##n % 3 && x & 8 << i)                                                                    \
				sink -= i;                                                                             \
		}                                                                                                      \
	}
#define NAME(n) step_##n,
#define TIMES_8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define TIMES_64(f, n)                                                                                                 \
	TIMES_8(f, n##0)                                                                                               \
	TIMES_8(f, n##1)                                                                                               \
	TIMES_8(f, n##2) TIMES_8(f, n##3) TIMES_8(f, n##4) TIMES_8(f, n##5) TIMES_8(f, n##6) TIMES_8(f, n##7)
#define ALL(f) TIMES_64(f, 0) TIMES_64(f, 1) TIMES_64(f, 2) TIMES_64(f, 3)

ALL(DEFINE)

static void (*const steps[])(unsigned) = { ALL(NAME) };

int main(int argc, char **argv)
{
	unsigned long state = 1;

	for (long rounds = argc > 1 ? atol(argv[1]) : 1000; rounds > 0; rounds--) {
		state = state * 6364136223846793005 + 1;
		steps[((1UL << 25) / ((state >> 40) + 1) - 2) % 256](state >> 24);
	}
	return 0;
}
