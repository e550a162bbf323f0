// C++ functions that the compiler emits several times, or under names that DWARF does not give.
#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

volatile int sink;

struct Base {
	virtual ~Base() = default;
	int base = 1;
};

struct Left : virtual Base {
	virtual int left()
	{
		return sink;
	}
};

struct Right {
	virtual ~Right() = default;
	virtual int right(int n) = 0;
};

struct Both : Left, Right {
	explicit Both(int n);
	explicit Both(const char *text);
	~Both() override;
	int right(int n) override;
	int scaled(int n);
};

Both::Both(int n)
{
	std::printf("number %d\n", n);
}
Both::Both(const char *text)
{
	std::printf("text %s %d\n", text, sink);
}
Both::~Both()
{
	std::puts("gone");
}
int Both::right(int n)
{
	return std::printf("right %d\n", n + base);
}
int Both::scaled(int n)
{
	return std::printf("scaled %d\n", n * base) * 3;
}

namespace
{
int hidden(int n)
{
	if (n > 100)
		throw std::range_error("hidden");
	return sink = n;
}
} // namespace

int (*volatile keep)(int) = hidden;

template <typename T> __attribute__((noinline)) void show(T value)
{
	std::map<std::string, T> values{ { "one", value } };

	std::printf("%zu\n", values.size());
}

int main(int argc, char **)
{
	std::unique_ptr<Right> right = std::make_unique<Both>(argc);
	Both both(argc + 1);

	try {
		sink = right->right(1) + both.scaled(argc) + both.left() + hidden(argc * 200);
	} catch (const std::exception &error) {
		show(error.what());
	}
	if (argc > 5)
		show(1.5);
}
