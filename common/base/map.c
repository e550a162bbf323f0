#include "common/base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, at = hash_word(key) & mask;

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

static void resize(struct map *map, size_t capacity)
{
	struct map old = *map;

	map->capacity = capacity;
	map->slots = xcalloc(capacity, sizeof(*map->slots));
	map_each(slot, &old)
		*find_slot(map, slot->key) = *slot;
	free(old.slots);
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? find_slot(map, key)->value : NULL;
}

void *map_put(struct map *map, uint64_t key, void *value)
{
	if (map->count * 2 >= map->capacity)
		resize(map, MAX(map->capacity * 2, 4));

	struct map_slot *slot = find_slot(map, key);
	void *old = slot->value;

	map->count += !old;
	*slot = (struct map_slot){ key, value };
	return old;
}

void *map_remove(struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;

	struct map_slot *slot = find_slot(map, key);
	void *value = slot->value;
	if (!value)
		return NULL;

	/* Close the gap: an entry moves back unless that would put it before its home slot. */
	size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = hash_word(map->slots[at].key) & mask;

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	if (--map->count * 16 < map->capacity && map->capacity > 64)
		resize(map, map->capacity / 2);
	return value;
}

void map_clear(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}
