#include "common/model/window/hop_table.h"

#include "common/base/radix_sort.h"

#define FIRST_SIZE 128
/* While it fits in the cache, a collision costs more than the room that avoids it. */
#define SPARSE_SIZE 16384
#define MAX_BATCH 256

static inline bool holds(const struct hop *slot, const struct hop *hop)
{
	return slot->ends == hop->ends && slot->rest == hop->rest && slot->count;
}

/* Or adds it, if there is room. A hop that is far more frequent than the one in its home changes places with that. */
static struct hop *find_displaced(struct hop_table *table, const struct hop *hop)
{
	struct hop *slots = table->slots, *home = &slots[hop->count];
	size_t at = hop->count;

	while (slots[at].count && !holds(&slots[at], hop))
		at = (at + 1) & (table->size - 1);
	if (!slots[at].count) {
		if (table->used == table->limit)
			return NULL;
		table->used++;
		slots[at] = (struct hop){ hop->ends, hop->rest };
	}
	if (slots[at].count / 2 <= home->count)
		return &slots[at];

	const struct hop frequent = slots[at];
	slots[at] = *home;
	*home = frequent;
	return home;
}

size_t hop_table_settle(struct hop_table *table)
{
	struct hop *slots = table->slots;
	const size_t size = table->size, waiting = table->waiting;

	if (waiting)
		table->is_packed = table->is_by_range = false;
	table->waiting = 0;
	for (size_t i = 0; i < waiting; i++) {
		const struct hop hop = slots[size + i];
		struct hop *slot = &slots[hop.count];

		if (__builtin_expect(!holds(slot, &hop), 0) && !(slot = find_displaced(table, &hop)))
			return i;
		slot->count++;
	}
	return waiting;
}

void hop_table_grow(struct hop_table *table)
{
	hop_table_pack(table);

	struct hop_table grown = { .size = MAX(2 * table->size, FIRST_SIZE),
				   .used = table->used,
				   .total = table->total };

	grown.batch = MIN(MAX(grown.size / 16, HOP_RUN_MAX), MAX_BATCH);
	grown.slots = xcalloc(hop_table_bytes(&grown), 1);
	grown.limit = grown.size / (grown.size <= SPARSE_SIZE ? 4 : 2);
	grown.shift = 64 - (unsigned)__builtin_ctzll(grown.size);
	for (size_t i = 0; i < table->used; i++) {
		const struct hop *hop = &table->slots[i];
		size_t at = hop_home(grown.shift, hop->ends, hop->rest);

		while (grown.slots[at].count)
			at = (at + 1) & (grown.size - 1);
		grown.slots[at] = *hop;
	}
	free(table->slots);
	*table = grown;
}

void hop_table_pack(struct hop_table *table)
{
	hop_table_settle(table);
	if (table->is_packed)
		return;
	/* Without a branch, since no predictor can foresee which slots are free. */
	for (size_t from = 0, to = 0; to < table->used; from++) {
		const struct hop hop = table->slots[from];

		table->slots[from].count = 0;
		table->slots[to] = hop;
		to += hop.count != 0;
	}
	table->limit = table->used;
	table->is_packed = true;
}

static inline uint64_t source_key(const void *hop)
{
	return hop_key(hop, false) >> 32;
}

static inline uint64_t range_key(const void *hop)
{
	return hop_key(hop, true);
}

/* The free half of the table is the spare room. Ranges begin at targets, so their order is half of that of branches. */
void hop_table_sort(struct hop_table *table, bool by_range)
{
	hop_table_pack(table);

	const size_t count = table->used;
	if (!count)
		return;
	if (!table->is_by_range)
		radix_sort(table->slots, table->slots + count, count, sizeof(struct hop), range_key);
	if (!by_range)
		radix_sort(table->slots, table->slots + count, count, sizeof(struct hop), source_key);
	table->is_by_range = by_range;
	memset(table->slots + count, 0, count * sizeof(struct hop));
}

void hop_table_clear(struct hop_table *table)
{
	free(table->slots);
	*table = (struct hop_table){ 0 };
}
