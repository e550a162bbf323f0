// Every way in which compilers move control within a function, the same on every run.
#include <stdio.h>

#define APART extern "C" __attribute__((noinline))

static volatile unsigned sink;

APART unsigned step(unsigned n)
{
	sink = n;
	return n * 2654435761U >> 9;
}

APART __attribute__((cold)) void rare(unsigned n)
{
	sink += n;
}

// Each case runs on into the next, so only the table shows where they start.
#define CASE(n)                                                                                                        \
	case n:                                                                                                        \
		sink += n;
#define CASES(n) CASE(n) CASE(n + 1) CASE(n + 2) CASE(n + 3) CASE(n + 4) CASE(n + 5) CASE(n + 6) CASE(n + 7)

APART void cascade(unsigned n)
{
	switch (n) {
		CASES(3) CASES(11) CASES(19) CASES(27)
	}
}

// Too long for a table of bytes.
APART void long_cascade(unsigned n)
{
	switch (n) {
		CASES(0)
		CASES(8)
		CASES(16) CASES(24) CASES(32) CASES(40) CASES(48) CASES(56) CASES(64) CASES(72) CASES(80) CASES(88)
	}
}

APART void unchecked(unsigned n)
{
	switch (n) {
	default:
		__builtin_unreachable();
		CASES(0) CASES(8) CASES(16) CASES(24)
	}
}

// The tables' addresses are loaded before the loop, and one case is cold.
APART unsigned nested(unsigned n)
{
	for (int i = 0; i < 20; i++) {
		switch ((n = step(n + i)) % 9) {
		case 0:
			switch (n >> 4 & 7) {
				CASES(0)
			}
			break;
		case 1:
			rare(n);
			n += step(n);
			break;
		case 2:
			n ^= step(n >> 3);
			break;
		case 3:
			n += step(7);
		case 4:
			sink = n;
			break;
		case 5:
			n = step(step(n));
			break;
		}
	}
	return n;
}

APART unsigned threaded(unsigned n)
{
	static void *const labels[] = { &&add, &&mix, &&shift, &&again, &&done };

	goto *labels[n % 4];
add:
	sink += n;
mix:
	n = step(n + 1);
	goto *labels[n % 5];
shift:
	sink = n << 3;
again:
	n = step(n + 2);
	goto *labels[n % 5];
done:
	return n;
}

APART void may_throw(unsigned n)
{
	if (n % 32 == 0)
		throw n;
}

struct Guard {
	~Guard()
	{
		sink += 1;
	}
};

APART unsigned catching(unsigned n)
{
	try {
		Guard guard;

		may_throw(n);
		if (n % 32 == 1)
			throw 1.0;
	} catch (unsigned) {
		n = step(n);
	} catch (double) {
		n++;
	}
	return n;
}

APART unsigned recurse(unsigned n)
{
	if (n % 3)
		sink = recurse(n / 2);
	return step(n);
}

int main()
{
	unsigned total = 0;

	for (unsigned i = 0; i < 100; i++) {
		cascade(i % 40);
		long_cascade(i);
		unchecked(i % 32);
		total += nested(i) + threaded(i) + catching(i) + recurse(i);
	}
	printf("%u\n", total);
}
