// Spends its time in a few functions of some size, far from the borders of .text. Two of them share a name.
#include <cstdlib>
#include <ctime>

#define STEP(n) sink = sink * 3 + (n);
#define TIMES4(text) text text text text
#define PLACED __attribute__((noinline, aligned(256)))

static volatile unsigned long sink;

namespace app
{
PLACED void crunch(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		TIMES4(TIMES4(TIMES4(STEP(i))))
	}
}

PLACED void crunch(long rounds)
{
	for (long i = 0; i < rounds; i++) {
		TIMES4(TIMES4(STEP(i)))
	}
}
} // namespace app

extern "C" PLACED void plain(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		TIMES4(STEP(i))
	}
}

// Never runs.
PLACED void plain(long rounds)
{
	STEP(rounds)
}

extern "C" PLACED void idle()
{
	STEP(1)
}

int main(int argc, char **)
{
	if (argc > 1)
		idle();
	while (clock() < CLOCKS_PER_SEC / 4) {
		app::crunch(20000 * argc);
		app::crunch(20000L * argc);
		plain(20000 * argc);
		for (int i = 0; i < 5000; i++)
			sink = strtoul("12345678901234567", nullptr, 10);
	}
}
