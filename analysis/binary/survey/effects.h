/*
 * Whether a call of a function can vanish from its caller. It cannot if every way through the function makes a call
 * that the compiler must keep: inlined, that call would leave an inlined copy in DWARF.
 * Each function is walked once, when it is first asked for.
 */
#pragma once

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"

/* In doubt, the first is true and the second false. */
struct conduct {
	bool may_return_quietly; /* some way through it has nothing that the compiler must keep */
	bool has_effect;	 /* some way has, so the compiler cannot drop a call without inlining it */
};

/* Set `s` and `allocation_lasts`, and leave the rest zeroes. */
struct effects {
	const struct surveying *s;
	/* An optimiser can do without an allocation. A constant expression before C++20 cannot have one. */
	bool allocation_lasts;
	struct conduct *conducts; /* by position; one that is all false has not been walked */
	struct map imports;	  /* from the address of code that is judged by its name, to a constant conduct */
	struct read_ahead read;
};

void effects_clear(struct effects *effects);

struct conduct effects_of(struct effects *effects, uint32_t position);
/* Whether a compiler may drop a call of a library's function or a destructor, or add one of its own. */
bool call_is_incidental(const char *linked);
/* Whether the C library has a function of this name. Ours stands in for the program's. */
bool c_library_defines(const char *name);
