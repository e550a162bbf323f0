// Source that main() needs, though the out-of-line copies are never entered. Only unused() can be deleted.
#include <cstdio>

volatile int factor;

extern "C" int twice(int x)
{
	return 2 * x;
}

extern "C" int unused(int x)
{
	return std::printf("%d %d %d\n", x, factor, factor) + std::printf("%d\n", factor);
}

template <class T> inline __attribute__((always_inline)) T scale(T x)
{
	std::printf("%d %d\n", factor, factor);
	return x * factor + 3;
}

int (*volatile hooks[])(int) = { twice, unused };
double (*volatile instance)(double) = scale<double>;

int main(int argc, char **)
{
	std::printf("%d %d\n", twice(argc) + 1, scale(argc));
	return !hooks[0] || !instance;
}
