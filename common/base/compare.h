/* Comparison functions for vec_sort() that order structs by rising members. */
#pragma once

#include "common/base/base.h"

#define DEFINE_COMPARE_2(name, type, first, second)                                                                    \
	static int name(const void *left, const void *right)                                                           \
	{                                                                                                              \
		const type *a = left, *b = right; /* NOLINT(bugprone-macro-parentheses) */                             \
                                                                                                                       \
		return COMPARE(a->first, b->first) ?: COMPARE(a->second, b->second);                                   \
	}

#define DEFINE_COMPARE(name, type, member) DEFINE_COMPARE_2(name, type, member, member)
