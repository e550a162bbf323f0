/*
 * Divides its time as its arguments say, in percent: parse, render, this file's step(), the other file's, and the
 * function that each build has to itself. With -DSECOND, everything moves and render() gets a clone's name.
 */
#include <stdlib.h>
#include <time.h>

#include "spin.h"

#define ROUNDS 4000
#define CPU_MS 300

void other_step(unsigned long rounds);

#ifdef SECOND
#define OWN added
#define RENDER "render.constprop.0"
#else
#define OWN removed
#define RENDER "render"
#endif

void parse(unsigned long rounds);
void render(unsigned long rounds) __asm__(RENDER);
void OWN(unsigned long rounds);

#ifdef SECOND
__attribute__((used)) static void padding(void)
{
	__asm__ volatile(".fill 3000, 4, 0");
}
#endif

__attribute__((noipa)) void parse(unsigned long rounds)
{
	SPIN(rounds, 1)
}

__attribute__((noipa)) void render(unsigned long rounds)
{
	SPIN(rounds, 2)
}

__attribute__((noipa)) static void step(unsigned long rounds)
{
	SPIN(rounds, 3)
}

__attribute__((noipa)) void OWN(unsigned long rounds)
{
	SPIN(rounds, 4)
}

int main(int argc, char **argv)
{
	static void (*volatile const functions[])(unsigned long) = { parse, render, step, other_step, OWN };

	/* The turns vary in length, so that they do not keep time with the sampling. */
	while (clock() < CPU_MS * (CLOCKS_PER_SEC / 1000)) {
		unsigned long rounds = ROUNDS + (unsigned long)rand() % ROUNDS;

		for (int i = 1; i < argc && i <= 5; i++)
			if (atoi(argv[i]))
				functions[i - 1](rounds * (unsigned long)atoi(argv[i]));
	}
	return 0;
}
