/* The second half of two_units.c. */
#include <stdio.h>

#include "two_units.h"

static APART int namesake(int n, int step)
{
	for (int i = n; i > 0; i -= step)
		sink ^= i;
	return sink - 1;
}

APART __attribute__((cold)) void complain(int n)
{
	fprintf(stderr, "odd: %d\n", n);
}

APART int other_unit(int n)
{
	return namesake(n, 5) + from_header(n) + tiny(n);
}

__attribute__((used)) int inlined_by_lto(int n)
{
	sink = n * 13;
	return sink;
}

APART int never_run(int n)
{
	for (int i = 0; i < n; i++)
		printf("never %d\n", i);
	return n;
}

static int implementation(int n)
{
	return n - 4;
}

static int (*choose(void))(int)
{
	return implementation;
}

int chosen(int n) __attribute__((ifunc("choose")));
