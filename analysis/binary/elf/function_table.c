#include "analysis/binary/elf/function_table.h"

#include <elf.h>

#include "common/base/radix_sort.h"

/* With no section to end it, a symbol is not believed to reach further than this. Then it gets one page. */
#define OPEN_ENDED_MAX (256 * KIB)
#define OPEN_ENDED_SIZE (4 * KIB)

/* Names lie in another order than their addresses, so each would be a cache miss unless fetched early. */
#define NAMES_AHEAD 8

_Static_assert(offsetof(struct candidate, vaddr) == 0 && offsetof(struct function, vaddr) == 0, "for sort_by_address");

static size_t name_length(const char *name)
{
	return *name ? 1 + strcspn(name + 1, "@") : 0;
}

static bool is_better_name(const struct candidate *a, const struct candidate *b)
{
	int order = COMPARE(b->kind, a->kind) ?: COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL);

	order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ?: COMPARE(a->binding == STB_WEAK, b->binding == STB_WEAK);
	order = order ?: COMPARE(name_length(a->name), name_length(b->name));
	return (order ?: strcmp(a->name, b->name)) < 0;
}

static inline uint64_t address_of(const void *item)
{
	uint64_t vaddr;

	memcpy(&vaddr, item, sizeof(vaddr));
	return vaddr;
}

/* For items that begin with their address. Inlined, so that `size` is a constant. */
__attribute__((always_inline)) static inline void sort_by_address(void *items, size_t count, size_t size)
{
	const uint8_t *bytes = items;
	size_t sorted = 1;

	while (sorted < count && address_of(bytes + (sorted - 1) * size) <= address_of(bytes + sorted * size))
		sorted++;
	if (sorted >= count)
		return;

	CLEANUP(freep) void *spare = xreallocarray(NULL, count, size);

	memory_prefault(spare, count * size);
	radix_sort(items, spare, count, size, address_of);
}

void candidates_settle(struct candidates *candidates)
{
	size_t kept = 0;

	sort_by_address(candidates->items, candidates->count, sizeof(struct candidate));
	vec_each(candidate, candidates) {
		if (!kept || candidates->items[kept - 1].vaddr != candidate->vaddr) {
			candidates->items[kept++] = *candidate;
			continue;
		}

		struct candidate *alias = &candidates->items[kept - 1];
		uint32_t size = MAX(alias->size, candidate->size);

		if (is_better_name(candidate, alias))
			*alias = *candidate;
		alias->size = size;
	}
	candidates->count = kept;
}

void candidates_merge(struct candidates *settled, struct candidates *more)
{
	candidates_settle(more);
	vec_reserve(settled, more->count);

	struct candidate *items = settled->items;

	/* From the top down, so that nothing is overwritten before it has moved. */
	for (size_t own = settled->count, added = more->count; added;) {
		struct candidate *place = &items[own + added - 1];

		*place = own && items[own - 1].vaddr > more->items[added - 1].vaddr ? items[--own]
										    : more->items[--added];
	}
	settled->count += more->count;
	candidates_settle(settled);
}

static uint32_t add_name(struct layout *layout, const struct candidate *candidate)
{
	size_t length = name_length(candidate->name);

	if (candidate->kind != CANDIDATE_STUB)
		return string_table_add(&layout->strings, candidate->name, length);

	CLEANUP(freep) char *name = xasprintf("%.*s@plt", (int)length, candidate->name);
	return layout_add_string(layout, name);
}

static void add_function(struct layout *layout, uint64_t vaddr, uint64_t end, const struct candidate *named)
{
	if (end > vaddr && layout->functions.count < LAYOUT_FUNCTIONS_MAX)
		vec_push(&layout->functions, { .vaddr = vaddr,
					       .size = (uint32_t)MIN(end - vaddr, UINT32_MAX),
					       .name = named ? add_name(layout, named) : 0 });
}

static uint64_t covered_until(const struct layout *layout)
{
	return layout->functions.count ? vec_last(&layout->functions)->vaddr + vec_last(&layout->functions)->size : 0;
}

/* Adds the unwind entries from *position on that start below `limit` and in no function so far. */
static void add_unnamed(struct layout *layout, const struct function_bounds *bounds, size_t *position, uint64_t limit)
{
	for (; *position < bounds->count && bounds->items[*position].vaddr < limit; ++*position) {
		const struct function *entry = &bounds->items[*position];

		if (entry->vaddr < covered_until(layout))
			continue;

		uint64_t end = layout_code_end(layout, entry->vaddr);
		add_function(layout, entry->vaddr, MIN(entry->vaddr + entry->size, MIN(end, limit)), NULL);
	}
}

/* `entry` is the first unwind entry at or above the symbol, if any; `next` is the next symbol's address. */
static uint64_t guess_end(const struct layout *layout, uint64_t vaddr, const struct function *entry, uint64_t next)
{
	if (entry)
		return entry->vaddr == vaddr ? vaddr + entry->size : entry->vaddr;
	return layout_code_end(layout, vaddr) || next - vaddr <= OPEN_ENDED_MAX ? next : vaddr + OPEN_ENDED_SIZE;
}

void function_table_build(struct layout *layout, const struct candidates *candidates, struct function_bounds *bounds)
{
	uint64_t sized_end = 0; /* how far the sized symbols so far reach */
	size_t position = 0, likely_count = MIN(MAX(candidates->count, bounds->count), LAYOUT_FUNCTIONS_MAX);

	sort_by_address(bounds->items, bounds->count, sizeof(struct function));
	vec_reserve(&layout->functions, likely_count);
	memory_prefault(layout->functions.items, likely_count * sizeof(struct function));
	for (size_t i = 0, following; i < candidates->count; i = following) {
		const struct candidate *candidate = &candidates->items[i];
		uint64_t vaddr = candidate->vaddr, limit = layout_code_end(layout, vaddr) ?: UINT64_MAX;

		if (i + NAMES_AHEAD < candidates->count)
			__builtin_prefetch(candidates->items[i + NAMES_AHEAD].name);
		if (candidate->size)
			sized_end = MAX(sized_end, vaddr + MIN(candidate->size, limit - vaddr));
		for (following = i + 1; following < candidates->count; following++)
			if (candidates->items[following].size || candidates->items[following].vaddr >= sized_end)
				break;

		uint64_t next = following < candidates->count ? candidates->items[following].vaddr : UINT64_MAX;

		add_unnamed(layout, bounds, &position, vaddr);

		const struct function *entry = position < bounds->count ? &bounds->items[position] : NULL;
		uint64_t end = candidate->size ? sized_end : guess_end(layout, vaddr, entry, next);

		if (candidate->kind != CANDIDATE_END)
			add_function(layout, vaddr, MIN(end, MIN(next, limit)), candidate);
	}
	add_unnamed(layout, bounds, &position, UINT64_MAX);
}
