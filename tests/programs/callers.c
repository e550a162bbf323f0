/* `leaf` gets three quarters of its work from `often` and a quarter from `seldom`, in a second thread. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

#define KEEP __attribute__((noipa))

static unsigned long rounds;
static volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x)
{
	return (x * x + SALT) % (sink | 1000003); /* the hot line */
}

#define TEN(code) code code code code code code code code code code

KEEP static void leaf(unsigned long count)
{
	unsigned long x = 1;

	TEN(TEN(if (sink == count) abort(); if (sink) sink = x;))
	while (count--)
		x = mix(x);
	__asm__ volatile("" ::"r"(x));
}

KEEP static void often(int depth)
{
	if (depth)
		often(depth - 1);
	else
		leaf(3 * rounds);
	__asm__ volatile("");
}

KEEP static void *seldom(void *unused)
{
	pthread_setname_np(pthread_self(), "<side>&;");
	leaf(rounds);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	rounds = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
	often(3);
	pthread_create(&thread, NULL, seldom, NULL);
	return pthread_join(thread, NULL);
}
