/* Lines that run though the optimiser leaves their only code in blocks that do not. "dead" marks what must be listed.
 */
#include <stdio.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline))

volatile int sink;

KEPT void note(int value)
{
	sink = value;
}

KEPT int sunk(int a, int b, int rare)
{
	int product = a * b + a / 7;

	if (rare) {
		note(1);       /* dead: rare */
		note(product); /* dead: rare */
	}
	return a;
}

KEPT void threaded(int rare)
{
	int status = 0;

	if (rare) {
		note(2); /* dead: rare */
		status = sink;
	}

	if (status == 5) {
		note(3); /* dead */
	}
	note(4);
}

KEPT int merged_tails(int key)
{
	if (key == 100) {
		note(5); /* Clang merges this call with the last */
		return -1;
	}
	note(6);
	if (key == 1)
		return -1;
	note(7);
	return 0;
}

KEPT void empty_case(int key)
{
	switch (key) {
	case 0:
		note(8);
		puts("zero");
		break;
	case 1:
		break;
	case 2:
		puts("two");
		note(9);
		break;
	}
}

static inline int scaled(int value, int mode)
{
	if (mode) {
		value *= 3;
		value += 11;
	} else {
		value -= 2;
	}
	return value;
}

KEPT void copies(int rare)
{
	note(scaled(4, 1));
	if (rare)
		note(scaled(sink, sink));
}

static inline void only_inlined(int value)
{
	printf("%d\n", value); /* dead */
	note(value);	       /* dead */
}

int main(int argc, char **argv)
{
	const int rare = argc > 5;

	(void)argv;
	note(sunk(argc, sink, rare));
	threaded(rare);
	note(merged_tails(argc));
	empty_case(argc);
	copies(rare);
	if (sink == 1234) {
		note(10); /* dead: sink */
		only_inlined(argc);
	}
	return 0;
}
