/* A map whose values are numbers above 0 in place of pointers. */
#pragma once

#include "common/base/map.h"

/* 0 if the key is not there. */
static inline uint64_t map_get_number(const struct map *map, uint64_t key)
{
	return (uintptr_t)map_get(map, key);
}

static inline void map_put_number(struct map *map, uint64_t key, uint64_t number)
{
	map_put(map, key, (void *)(uintptr_t)number); /* NOLINT(performance-no-int-to-ptr) */
}
