// Work for a compiler: short and without headers, yet it takes many different parts of one to compile it.
template <class T>
concept Summable = requires(T a)
{
	a + a;
};

template <Summable... T> constexpr auto sum(T... each)
{
	return (each + ...);
}

struct Shape {
	virtual ~Shape() = default;
	virtual double area() const = 0;
};

struct Square final : virtual Shape {
	unsigned side : 12 = sum(1, 2L, 'c');

	double area() const override
	{
		return __builtin_sqrt(side * side / 3.0);
	}
};

void blend(float *out, const short *in, int n)
{
	for (int i = 0; i < n; i++)
		out[i] += in[i] > 0 ? in[i] * 0.5f : 1;
}

long choose(int kind, const char *text, Shape *other)
{
	static thread_local Square kept;
	auto hash = [&](auto seed) { return *text ? seed * 31 % 1009 ^ __builtin_strlen(text) : seed >> 3; };

	try {
		switch (kind) {
		case 0:
			return hash(7UL);
		case 1:
			throw kind;
		case 2:
			delete other;
			return choose(kind - 2, text + 1, new Square);
		case 3:
			return dynamic_cast<Square *>(other) ? other->area() : kept.area();
		case 5:
			return __builtin_printf("%s %d\n", text, kind);
		}
	} catch (int code) {
		return code / 7;
	}
	return 0;
}
