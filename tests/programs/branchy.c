/*
 * Loops, recursion, a jump table and calls to and from libc, the same on every run: branchy [ROUNDS].
 * -DLIBRARY leaves out main(), and -DCALLER leaves only main().
 */
#include <stdio.h>
#include <stdlib.h>

unsigned long run_rounds(long rounds);

#ifndef CALLER
#define APART __attribute__((noinline))
#define VALUES 64

APART static int compare(const void *a, const void *b)
{
	return (*(const unsigned *)a > *(const unsigned *)b) - (*(const unsigned *)a < *(const unsigned *)b);
}

APART static unsigned collatz(unsigned long n)
{
	unsigned steps = 0;

	for (; n > 1; steps++)
		n = n % 2 ? 3 * n + 1 : n / 2;
	return steps;
}

APART static unsigned fibonacci(unsigned n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

APART static unsigned long interpret(const unsigned *code, unsigned long value)
{
	for (int i = 0; i < VALUES; i++) {
		switch (code[i] % 11) {
		case 0:
			value += collatz(code[i] % 100);
			break;
		case 1:
			value ^= value >> 7;
			break;
		case 2:
			value *= 31;
			break;
		case 3:
			value += fibonacci(code[i] % 7);
			break;
		case 4:
			value -= code[i];
			break;
		case 5:
			value = ~value;
			break;
		case 6:
			value /= 3;
			break;
		default:
			value++;
		}
	}
	return value;
}

APART unsigned long run_rounds(long rounds)
{
	unsigned long state = 1, result = 0;
	unsigned values[VALUES];

	while (rounds--) {
		for (int i = 0; i < VALUES; i++) {
			state = state * 6364136223846793005 + 1;
			values[i] = state >> 40;
		}
		qsort(values, VALUES / 4, sizeof(*values), compare);
		result = interpret(values, result);
	}
	return result;
}
#endif

#ifndef LIBRARY
int main(int argc, char **argv)
{
	printf("%lu\n", run_rounds(argc > 1 ? atol(argv[1]) : 100));
	return 0;
}
#endif
