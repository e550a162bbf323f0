/*
 * Whether a call of a function can vanish from its caller. It cannot if every way through the function makes a call
 * that the compiler must keep: inlined, that call would leave an inlined copy in DWARF.
 * Each function is walked once, when it is first asked for.
 */
#pragma once

#include "analysis/binary/survey/internal.h"

/* Doubt counts towards the first and against the second. */
struct conduct {
	bool may_return_quietly; /* some way through it has nothing that the compiler must keep */
	bool has_effect;	 /* some way has, so the compiler cannot drop a call without inlining it */
};

struct effects;

/* An optimiser can do without an allocation. A constant expression before C++20 cannot have one. */
int effects_new(const struct surveying *s, bool allocation_lasts, struct effects **ret, struct error *err);
void effects_free(struct effects *effects);
DEFINE_CLEANUP(struct effects *, effects_free)

struct conduct effects_of(struct effects *effects, uint32_t position);
/* Whether the C library has a function of this name. Ours stands in for the program's. */
bool c_library_defines(const char *name);
