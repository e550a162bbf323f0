// What bypassed_lines.cc calls, out of the optimiser's sight.
unsigned flag, field;
volatile unsigned sink;

unsigned weigh(unsigned value)
{
	return value % 3;
}

template <int> void note(unsigned value)
{
	sink = value;
}

template <int> unsigned get()
{
	return sink = 0;
}

#define ONE(n)                                                                                                         \
	template void note<n>(unsigned);                                                                               \
	template unsigned get<n>()
#define FOUR(n)                                                                                                        \
	ONE(n);                                                                                                        \
	ONE(n + 1);                                                                                                    \
	ONE(n + 2);                                                                                                    \
	ONE(n + 3)

FOUR(0);
FOUR(4);
FOUR(8);
FOUR(12);
FOUR(16);
FOUR(20);
FOUR(24);
