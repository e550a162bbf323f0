// The same as library.c, with names that need demangling.
#include "spin.h"

namespace engine
{
template <int N> struct Wheel {
	__attribute__((noinline)) static void turn(unsigned long rounds)
	{
		SPIN(rounds, N)
	}
};
} // namespace engine

extern "C" void (*const functions[2])(unsigned long) = { engine::Wheel<3>::turn, engine::Wheel<1>::turn };
