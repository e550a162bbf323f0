/* Indirect calls whose rare target takes most of the time: one call in sixteen, with 32 times the work. */
#include <time.h>

#define FOUR(x) x x x x
#define MIX(value) FOUR(FOUR((value) = ((value) ^ (value) >> 7) * 0x9e3779b97f4a7c15UL;))

typedef unsigned long step(unsigned long);

__attribute__((noinline)) unsigned long often_and_short(unsigned long value)
{
	MIX(value)
	return value;
}

__attribute__((noinline)) unsigned long seldom_and_long(unsigned long value)
{
#pragma clang loop unroll(full)
	for (int i = 0; i < 32; i++) {
		MIX(value)
	}
	return value;
}

step *volatile steps[] = { often_and_short, seldom_and_long };

__attribute__((noinline)) unsigned long by_call(unsigned long value, int round)
{
	MIX(value)
	return steps[round % 16 == 0](value) + 1;
}

__attribute__((noinline)) unsigned long by_jump(unsigned long value, int round)
{
	MIX(value)
	return steps[round % 16 == 0](value);
}

int main(void)
{
	unsigned long value = 1;

	while (clock() < CLOCKS_PER_SEC / 2)
		for (int round = 0; round < 10000; round++)
			value = by_jump(by_call(value, round), round);
	return !value;
}
