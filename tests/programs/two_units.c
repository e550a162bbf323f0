/* The ways in which a function's body comes to run under another name, or nowhere. Link with two_units_other.c. */
#include "two_units.h"

#include <stdio.h>
#include <stdlib.h>

volatile int sink;

/* The other unit has one of this name too. GCC clones both for their constant argument. */
static APART int namesake(int n, int step)
{
	for (int i = 0; i < n; i += step)
		sink += i;
	return sink;
}

int tiny(int n)
{
	return n + 1;
}

int inner(int n)
{
	sink = n * 5;
	return sink + printf("%d\n", n);
}

int outer(int n)
{
	sink = 2;
	return inner(n) * 7;
}

APART int twin_a(int n)
{
	sink = n * 11;
	return printf("twin %d\n", sink) + 1;
}

APART int twin_b(int n)
{
	sink = n * 11;
	return printf("twin %d\n", sink) + 1;
}

/* Its result is not needed, so its only call is dropped. */
APART int pure(const char *text, int n)
{
	int sum = 0;

	for (int i = 0; i < 3; i++)
		sum = sum * 31 + text[i] * n;
	return sum;
}

APART int has_cold_part(int n)
{
	if (n == 1234) {
		extern __attribute__((cold)) void complain(int n);

		complain(n);
		sink = n * 9;
	}
	return sink + n;
}

int other_name(int n) __attribute__((alias("has_cold_part")));

static int by_pointer(int n)
{
	return printf("pointer %d\n", n) * 3;
}

static int by_table(int n)
{
	return printf("table %d\n", n) * 5;
}

int (*volatile pointer)(int);
int (*volatile table[])(int) = { by_table };

int main(int argc, char **argv)
{
	pointer = by_pointer;
	pure(argv[0], argc);
	sink = namesake(argc, 3) + tiny(2) + outer(argc) + twin_b(argc) + has_cold_part(argc) + from_header(argc);
	sink = inlined_by_lto(argc) + chosen(argc);
	if (argc > 5)
		sink = other_unit(argc) + never_run(argc) + twin_a(argc) + pointer(1) + table[0](2);
	return 0;
}
