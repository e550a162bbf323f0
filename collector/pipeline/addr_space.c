#include "collector/pipeline/addr_space.h"

#define BLOCK_MAPPINGS 32

static atomic_size_t total;

/* It takes references of its own. */
static struct block_entry block_new(const struct mapping *mappings, size_t count)
{
	struct mapping_block *block = xcalloc(1, sizeof(*block) + count * sizeof(*mappings));

	block->references = 1;
	block->count = count;
	for (size_t i = 0; i < count; i++) {
		block->items[i] = mappings[i];
		image_ref(mappings[i].image);
	}
	total += count;
	return (struct block_entry){ mappings[count - 1].end, block };
}

static void block_unref(struct mapping_block *block)
{
	if (--block->references)
		return;
	for (size_t i = 0; i < block->count; i++)
		image_unref(block->items[i].image);
	total -= block->count;
	free(block);
}

/* The part of `mapping` within [start, end). */
static struct mapping mapping_part(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	return (struct mapping){
		.start = start,
		.end = end,
		.file_offset = mapping->file_offset + (start - mapping->start),
		.image = mapping->image,
		.known_ns = mapping->known_ns,
	};
}

/* Puts up to three blocks' worth of mappings in the place of the blocks in [first, last). */
static void replace_blocks(struct addr_space *space, size_t first, size_t last, const struct mapping *mappings,
			   size_t count)
{
	const size_t blocks = (count + BLOCK_MAPPINGS - 1) / BLOCK_MAPPINGS;
	struct block_entry made[3];

	for (size_t i = 0; i < blocks; i++)
		made[i] = block_new(mappings + count * i / blocks, count * (i + 1) / blocks - count * i / blocks);
	for (size_t i = first; i < last; i++) {
		space->count -= space->blocks.items[i].block->count;
		block_unref(space->blocks.items[i].block);
	}
	vec_reserve(&space->blocks, blocks);

	struct block_entry *entries = space->blocks.items;
	if (first + blocks != last)
		memmove(entries + first + blocks, entries + last, (space->blocks.count - last) * sizeof(*entries));
	memcpy(entries + first, made, blocks * sizeof(*entries));
	space->blocks.count = space->blocks.count + blocks - (last - first);
	space->count += count;
	space->last_found = NULL;
}

void addr_space_insert(struct addr_space *space, const struct mapping *mapping)
{
	const struct block_entry *entries = space->blocks.items;
	struct mapping kept[2 * BLOCK_MAPPINGS + 1];
	size_t count = 0;

	if (!space->count) {
		kept[0] = mapping_part(mapping, mapping->start, mapping->end);
		replace_blocks(space, 0, 0, kept, 1);
		return;
	}

	/* Those between these two blocks lie wholly under the new mapping. */
	const size_t first = MIN(vec_upper_bound(&space->blocks, end, mapping->start), space->blocks.count - 1);
	size_t last = first;
	while (last + 1 < space->blocks.count && entries[last + 1].block->items[0].start < mapping->end)
		last++;

	const struct mapping_block *low = entries[first].block, *high = entries[last].block;
	for (const struct mapping *old = low->items; old < low->items + low->count; old++)
		if (old->start < mapping->start)
			kept[count++] = mapping_part(old, old->start, MIN(old->end, mapping->start));
	kept[count++] = mapping_part(mapping, mapping->start, mapping->end);
	for (const struct mapping *old = high->items; old < high->items + high->count; old++)
		if (old->end > mapping->end)
			kept[count++] = mapping_part(old, MAX(old->start, mapping->end), old->end);
	replace_blocks(space, first, last + 1, kept, count);
}

struct mapping *addr_space_overlap(const struct addr_space *space, uint64_t start, uint64_t end)
{
	size_t index = vec_upper_bound(&space->blocks, end, start);

	if (index == space->blocks.count)
		return NULL;

	struct mapping_block *block = space->blocks.items[index].block;
	struct mapping *found = &block->items[vec_upper_bound(block, end, start)];
	return found->start < end ? found : NULL;
}

void addr_space_retain(struct addr_space *space, bool (*keeps)(const void *context, const struct mapping *mapping),
		       const void *context)
{
	struct addr_space result = { 0 };
	struct mapping kept[2 * BLOCK_MAPPINGS];
	size_t count = 0;

	vec_each(entry, &space->blocks) {
		const size_t before = count;

		for (size_t i = 0; i < entry->block->count; i++)
			if (keeps(context, &entry->block->items[i]))
				kept[count++] = entry->block->items[i];

		/* A block that loses nothing stays shared. What is left of its neighbours is joined. */
		const bool whole = count - before == entry->block->count;
		if (whole)
			count = before;
		if (count && (whole || count >= BLOCK_MAPPINGS || entry == vec_last(&space->blocks))) {
			replace_blocks(&result, result.blocks.count, result.blocks.count, kept, count);
			count = 0;
		}
		if (whole) {
			entry->block->references++;
			vec_push(&result.blocks, *entry);
			result.count += entry->block->count;
		}
	}
	addr_space_clear(space);
	*space = result;
}

void addr_space_copy(struct addr_space *space, const struct addr_space *from)
{
	vec_reserve(&space->blocks, from->blocks.count);
	vec_each(entry, &from->blocks) {
		entry->block->references++;
		vec_push(&space->blocks, *entry);
	}
	space->count = from->count;
}

void addr_space_clear(struct addr_space *space)
{
	vec_each(entry, &space->blocks)
		block_unref(entry->block);
	vec_clear(&space->blocks);
	*space = (struct addr_space){ 0 };
}

size_t addr_space_total(void)
{
	return total;
}
