#include "analysis/export/interned.h"

struct entry {
	uint64_t number;
	size_t size;
	uint8_t data[];
};

uint64_t interned_number(struct interned *table, const void *data, size_t size, bool *ret_is_new)
{
	uint64_t key = hash_bytes(data, size);
	struct entry *entry;

	/* Nothing is ever removed, so a string whose hash is taken can have the next key. */
	while ((entry = map_get(&table->entries, key)) && (entry->size != size || memcmp(entry->data, data, size) != 0))
		key++;
	*ret_is_new = !entry;
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry) + size);
		entry->number = table->entries.count;
		entry->size = size;
		memcpy(entry->data, data, size);
		map_put(&table->entries, key, entry);
	}
	return entry->number;
}

void interned_clear(struct interned *table)
{
	map_each(slot, &table->entries)
		free(slot->value);
	map_clear(&table->entries);
}
