/* Numbers distinct byte strings from 0, in order of arrival. It keeps copies. All zeroes is an empty table. */
#pragma once

#include "common/base/map.h"

struct interned {
	struct map entries;
};

/* O(size). */
uint64_t interned_number(struct interned *table, const void *data, size_t size, bool *ret_is_new);
void interned_clear(struct interned *table);
