/* Lines that run though the optimiser leaves their only code in blocks that do not. "dead" marks what must be listed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

volatile int sink;
int level;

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

struct shared {
	int is_shared, users, pages;
	int *list;
};

static inline void enter(struct shared *shared)
{
	if (shared->is_shared)
		note(11);
}

static inline void leave(struct shared *shared)
{
	if (shared->is_shared)
		note(12);
}

/* In each of these, the code between two tests is copied, and the second test is folded in the copy that runs. */
KEPT int twin_inlined_tests(struct shared *shared)
{
	int pages = 0;

	if (shared) {
		enter(shared);
		pages = shared->pages;
		leave(shared);
	}
	return pages;
}

KEPT void twin_tests(int rare)
{
	/* clang-format off */
	if (rare) { note(13); }
	note(14);
	if (rare) { note(15); }
	/* clang-format on */
	sink = 16;
}

static inline int *create(int size)
{
	int *list = calloc(1, 64);

	if (list)
		*list = size;
	return list;
}

KEPT int test_of_inlined_result(struct shared *shared)
{
	shared->list = create(shared->pages);
	if (shared->list == 0) {
		return 7;
	}
	note(17);
	return 0;
}

KEPT void test_after_inlined_test(struct shared *shared)
{
	leave(shared);
	if (!shared->is_shared || puts("shared") > 0) {
		note(18);
	}
	note(19);
}

KEPT void distant_test(void)
{
	int status = sink;

	if (status != 77) {
		note(20);
		status = sink;
		if (status == 77)
			return;
	}
	/* clang-format off */
	if (status == 77) note(21);
	/* clang-format on */
	note(22);
}

KEPT void jumped_to(int rare)
{
	if (!rare)
		goto out;
	note(23);
out:
	if (rare > 1)
		note(24);
	sink = 25;
}

KEPT int fallen_into(int key)
{
	int value = key;

	note(26);
	switch (key) {
	case 0:
		note(27);
		level = value;
	case 1:
		value += 79 * key;
		value = level;
	case 2:
		getpid();
		break;
	case 3:
		return puts("three");
	case 4:
		return putchar(4);
	}
	note(28);
	return value;
}

static struct shared unshared;
static struct shared *volatile some_shared = &unshared;

int main(int argc, char **argv)
{
	const int rare = argc > 5;

	(void)argv;
	note(sunk(argc, sink, rare));
	threaded(rare);
	note(merged_tails(argc));
	empty_case(argc);
	copies(rare);
	note(twin_inlined_tests(some_shared));
	twin_tests(rare);
	note(test_of_inlined_result(some_shared));
	test_after_inlined_test(some_shared);
	distant_test();
	note(fallen_into(argc));
	jumped_to(argc - 1);
	if (sink == 1234) {
		note(10); /* dead: sink */
		only_inlined(argc);
	}
	return 0;
}
