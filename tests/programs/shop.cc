/* Runs the functions that its arguments name. The tests add files of their own, and change it with -DNEXT_RELEASE. */
#include <cstdio>
#include <cstring>

#define KEPT __attribute__((noipa))
#define SAY(times) _Pragma("GCC unroll 64") for (int i = 0; i < (times); i++) printf("%s %d\n", __func__, i)

extern "C" void legacy_export(), tools_used(), tools_idle(), tools_mixed();

namespace shop
{
struct Cart {
	KEPT static void dump(const char *)
	{
		SAY(40);
	}
	KEPT int operator[](int index)
	{
		SAY(12);
		return index;
	}
};

template <typename T> KEPT void price(T)
{
	SAY(8 + (int)sizeof(T));
}

KEPT void refund()
{
	SAY(20);
}

#ifdef NEXT_RELEASE
KEPT void coupon()
#else
KEPT void voucher()
#endif
{
	SAY(10);
}
} // namespace shop

int tiny(int value)
{
	return value + 1;
}

int main(int argc, char **argv)
{
	const char *wish = argc > 1 ? argv[1] : "";

	shop::price('c');
	tools_used();
	if (!strcmp(wish, "refund"))
		shop::refund();
	if (!strcmp(wish, "rest")) {
		shop::Cart::dump(wish);
		shop::Cart()[argc];
		shop::price(1L);
		legacy_export();
		tools_idle();
		tools_mixed();
#ifdef NEXT_RELEASE
		shop::coupon();
#else
		shop::voucher();
#endif
	}
	return 0;
}
