/* A branch that goes the way its argument says, among others that never change: drift ROUNDS PERCENT. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define MIX(value, by) ((value) = ((value) ^ (value) >> (by)) * 6364136223846793005)

volatile unsigned long low, high, odd;

__attribute__((cold, noinline)) void complain(unsigned long value)
{
	printf("%lu\n", value);
}

APART void choose(unsigned long value, unsigned long percent)
{
	if (value % 100 < percent) { /* the branch that drifts */
		MIX(low, 3), MIX(low, 5), MIX(low, 7), MIX(low, 9);
	} else {
		MIX(high, 4), MIX(high, 6), MIX(high, 8), MIX(high, 10), high++;
	}
}

APART void steady(unsigned long value)
{
	if (value % 4)
		MIX(odd, 11), MIX(odd, 13);
	if (value % 64 == 0) {
		complain(value);
		complain(odd);
	}
}

int main(int argc, char **argv)
{
	unsigned long state = 1, percent = argc > 2 ? atol(argv[2]) : 0;

	for (long rounds = argc > 1 ? atol(argv[1]) : 0; rounds > 0; rounds--) {
		state = state * 6364136223846793005 + 1;
		choose(state >> 33, percent);
		if (rounds < 5000)
			steady(state >> 40);
	}
	return 0;
}
