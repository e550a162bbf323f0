// What a sample profile has to describe: deep inlining, vectorized loops, virtual calls, a cold path and initializers.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

struct Shape {
	virtual int area(int scale) const = 0;
};

template <int Sides> struct Polygon : Shape {
	int area(int scale) const override
	{
		return scale % Sides ? scale * Sides : scale / Sides;
	}
};

static const Polygon<3> triangle;
static const Polygon<5> pentagon;
static const Shape *volatile shapes[] = { &triangle, &pentagon, &triangle };
static int values[64];
static unsigned seed = getenv("SEED") ? 2 : 1;
static thread_local int bias = getenv("BIAS") != nullptr;

__attribute__((noinline)) static void scramble(int count)
{
	for (int i = 0; i < count; i++) {
		seed = seed * 1103515245 + 12345; // in a static function
		values[i] = seed >> 20;
	}
}

__attribute__((cold, noinline)) static void complain(int sum)
{
	printf("rare: %d\n", sum);
}

__attribute__((noinline)) int add_up(const int *items, int count)
{
	int sum = bias;

	for (int i = 0; i < count; i++)
		sum += items[i] ^ i;
	if (sum % 16 == 0) {
		complain(sum);
		sum += rand() & 1;
	}
	return sum;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? atoi(argv[1]) : 100, total = 0;

	for (int round = 0; round < rounds; round++) {
		int count = 20 + round % 40;

		scramble(count);
		std::sort(values, values + count, [](int a, int b) { return a % 97 < b % 97; });
		total += shapes[round % 3]->area(add_up(values, count));
	}
	printf("%d\n", total);
}
