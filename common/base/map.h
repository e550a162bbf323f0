/*
 * A hash table from a 64-bit key to a non-NULL pointer, which it does not own. All zeroes is an empty one.
 * Open addressing, at most half full, so every operation is O(1). For a longer key, hash it and chain the values.
 */
#pragma once

#include "common/base/base.h"

struct map_slot {
	uint64_t key;
	void *value; /* NULL in a free slot */
};

struct map {
	struct map_slot *slots;
	size_t count, capacity;
};

/* A product carries bits only upwards, so the high half is folded down before it as well as after. */
static inline uint64_t hash_word(uint64_t word)
{
	word ^= word >> 32;
	word *= UINT64_C(0x9e3779b97f4a7c15);
	return word ^ (word >> 32);
}

uint64_t hash_bytes(const void *data, size_t size);

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

void *map_get(const struct map *map, uint64_t key);
/* Returns the value it replaces, or NULL. */
void *map_put(struct map *map, uint64_t key, void *value);
/* Returns the value, or NULL. */
void *map_remove(struct map *map, uint64_t key);
void map_clear(struct map *map);

/* Declares `slot`, a pointer to each used slot in no fixed order. The body may not put or remove. */
#define map_each(slot, map) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
	for (struct map_slot *slot = (map)->slots; (slot) && (slot) < (map)->slots + (map)->capacity; (slot)++)        \
		if ((slot)->value)
