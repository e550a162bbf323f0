/* Functions whose work depends on their callers, with recursion, tail calls and callbacks: contexts [ROUNDS]. */
#include <stdio.h>
#include <stdlib.h>

/* The sampled build keeps these apart, and -DMAY_INLINE leaves that to the profile. */
#ifdef MAY_INLINE
#define CALLED
#else
#define CALLED __attribute__((noinline))
#endif
#define APART __attribute__((noinline))
#define TWICE(code) code code
#define OFTEN(code) TWICE(TWICE(TWICE(code)))

volatile unsigned sink;

APART void add(unsigned value)
{
	for (int i = 0; i < 9; i++)
		sink += value;
}

APART void multiply(unsigned value)
{
	for (unsigned i = 0; i < 5 + value % 8; i++)
		sink *= value | 1;
}

CALLED void apply(int adds, unsigned value)
{
	if (adds) {
		add(value);
		OFTEN(sink += value;)
	} else {
		multiply(value);
		OFTEN(sink ^= value >> 3;)
	}
	sink++;
}

APART void adder(unsigned value)
{
	apply(sink | 1, value);
	sink++;
}

APART void multiplier(unsigned value)
{
	apply(sink & 0, value);
	sink++;
}

APART void forward(unsigned value)
{
	sink--;
	multiplier(value + 1);
}

static inline void both(unsigned value)
{
	adder(value);
	if (value % 4 == 0)
		forward(value);
}

APART void odd(int depth);

APART void even(int depth)
{
	if (depth)
		odd(depth - 1);
	multiply(depth);
	sink++;
}

APART void odd(int depth)
{
	even(depth);
	sink++;
}

static int compare(const void *a, const void *b)
{
	add(*(const int *)a);
	return *(const int *)a - *(const int *)b;
}

int main(int argc, char **argv)
{
	for (int round = 0, rounds = argc > 1 ? atoi(argv[1]) : 100; round < rounds; round++) {
		int values[] = { round % 7, 3, round % 5 };

		both(round);
		if (round % 16 == 0)
			even(round % 5);
		if (round % 8 == 0)
			qsort(values, 3, sizeof(*values), compare);
	}
	printf("%u\n", sink);
	return 0;
}
