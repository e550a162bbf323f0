// Leaves functions by other ways than returning: exceptions, longjmp and a signal.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>

static volatile int sink;
static std::jmp_buf back;

__attribute__((noinline)) static void descend(int depth)
{
	std::string held(40, 'x');

	if (!depth)
		throw std::runtime_error(held);
	descend(depth - 1);
	sink = sink + held[depth];
}

__attribute__((noinline)) static void leap()
{
	std::longjmp(back, 1);
}

int main()
{
	std::signal(SIGUSR1, [](int) { sink = sink + 1; });
	for (volatile int i = 0; i < 150; i = i + 1) {
		try {
			descend(i % 4);
		} catch (const std::exception &error) {
			sink = sink + error.what()[0];
		}
		if (!setjmp(back))
			leap();
		std::raise(SIGUSR1);
	}
	std::printf("%d\n", sink);
}
