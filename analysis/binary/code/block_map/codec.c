#include "analysis/binary/code/block_map/codec.h"

#include "common/base/compare.h"
#include "common/base/cursor.h"

enum {
	FEATURE_ENTRY_COUNT = 0x01,
	FEATURE_FREQUENCIES = 0x02,
	FEATURE_PROBABILITIES = 0x04,
	FEATURE_RANGES = 0x08,
	FEATURE_NO_BLOCKS = 0x10,
	FEATURE_CALLS = 0x20,
	FEATURE_HASHES = 0x40,
	FEATURE_POST_LINK = 0x80,
	FEATURES_PER_BLOCK = FEATURE_FREQUENCIES | FEATURE_PROBABILITIES,
};

#define FLAGS_KNOWN 0x1f
/* What LLVM writes for a probability that it has not worked out. */
#define PROBABILITY_UNKNOWN UINT32_MAX

/* The features that each version may have. */
static const uint16_t features_known[] = { 0, 0, 0x1f, 0x3f, 0x7f, 0xff };

struct decoder {
	struct cursor in;
	struct block_map *map;
	struct block_map_format format;
	unsigned version, features; /* of the current record */
};

static void require(struct decoder *d, bool condition)
{
	d->in.bad |= !condition;
}

static uint32_t read_number(struct decoder *d)
{
	uint64_t value = cursor_uleb(&d->in);

	require(d, value <= UINT32_MAX);
	return (uint32_t)value;
}

/* `origin` is what the block's offset counts from. */
static struct mapped_block read_block(struct decoder *d, uint64_t origin, uint32_t index)
{
	struct mapped_block block = { .first_call = (uint32_t)d->map->calls.count };
	uint64_t size = 0;

	block.id = d->version >= 2 ? read_number(d) : index;
	block.vaddr = origin + read_number(d);
	if (d->features & FEATURE_CALLS)
		block.call_count = read_number(d);
	for (uint32_t i = 0; i < block.call_count && !d->in.bad; i++) {
		size += read_number(d);
		vec_push(&d->map->calls, (uint32_t)size);
	}
	size += read_number(d);

	uint32_t flags = read_number(d);

	require(d, size <= UINT32_MAX && flags <= FLAGS_KNOWN && block.vaddr >= origin && size <= ~block.vaddr);
	block.size = (uint32_t)size;
	block.flags = (uint8_t)flags;
	if (d->features & FEATURE_HASHES)
		block.hash = cursor_u64(&d->in);
	return block;
}

static struct mapped_range read_range(struct decoder *d)
{
	struct mapped_range range = { .first_block = (uint32_t)d->map->blocks.count };

	range.vaddr = cursor_uint(&d->in, d->format.address_size);
	range.block_count = read_number(d);
	if (d->features & FEATURE_NO_BLOCKS)
		range.block_count = 0;

	uint64_t origin = range.vaddr;

	for (uint32_t i = 0; i < range.block_count && !d->in.bad; i++) {
		struct mapped_block block = read_block(d, origin, i);

		vec_push(&d->map->blocks, block);
		if (d->version >= 1)
			origin = block.vaddr + block.size;
	}
	return range;
}

static uint64_t read_post_link_count(struct decoder *d)
{
	return d->features & FEATURE_POST_LINK ? cursor_uleb(&d->in) : 0;
}

static void read_beliefs(struct decoder *d, struct mapped_block *block)
{
	if (d->features & FEATURE_FREQUENCIES) {
		block->frequency = cursor_uleb(&d->in);
		block->post_link_count = read_post_link_count(d);
	}
	block->first_successor = (uint32_t)d->map->successors.count;
	if (d->features & FEATURE_PROBABILITIES)
		block->successor_count = read_number(d);
	for (uint32_t i = 0; i < block->successor_count && !d->in.bad; i++) {
		struct mapped_successor successor = { .id = read_number(d) };

		successor.probability = read_number(d);
		if (successor.probability == PROBABILITY_UNKNOWN)
			successor.probability = PROBABILITY_ONE / block->successor_count;
		require(d, successor.probability <= PROBABILITY_ONE);
		successor.post_link_count = read_post_link_count(d);
		vec_push(&d->map->successors, successor);
	}
}

static void read_function(struct decoder *d)
{
	struct block_map *map = d->map;
	struct mapped_function function = {
		.first_block = (uint32_t)map->blocks.count,
		.has_entry_count = d->features & FEATURE_ENTRY_COUNT,
		.has_frequencies = d->features & FEATURE_FREQUENCIES,
		.has_probabilities = d->features & FEATURE_PROBABILITIES,
		.has_post_link_counts = d->features & FEATURE_POST_LINK,
		.has_hashes = d->features & FEATURE_HASHES,
		.calls_mark_starts = d->version == 3,
	};
	uint32_t range_count = d->features & FEATURE_RANGES ? read_number(d) : 1;

	require(d, range_count > 0 && !(d->features & FEATURE_NO_BLOCKS && d->features & FEATURES_PER_BLOCK));
	for (uint32_t i = 0; i < range_count && !d->in.bad; i++) {
		struct mapped_range range = read_range(d);

		if (i == 0)
			function.vaddr = range.vaddr;
		range.function_vaddr = function.vaddr;
		vec_push(&map->ranges, range);
	}
	function.block_count = (uint32_t)map->blocks.count - function.first_block;
	if (function.has_entry_count)
		function.entry_count = cursor_uleb(&d->in);
	for (size_t i = function.first_block; i < map->blocks.count; i++)
		read_beliefs(d, &map->blocks.items[i]);
	vec_push(&map->functions, function);
}

/* Adds a whole record or nothing. Returns NULL, or the problem for the caller to free. */
static char *read_record(struct decoder *d, size_t offset)
{
	struct block_map *map = d->map;
	const struct block_map before = *map;

	if (!d->format.unversioned) {
		d->version = cursor_u8(&d->in);
		if (d->version >= ARRAY_SIZE(features_known))
			return xasprintf("the block map has version %u at byte %zu, and only those up to Clang 22's "
					 "can be read; build with an older Clang or update profd",
					 d->version, offset);
		d->features = (unsigned)cursor_uint(&d->in, d->version >= 5 ? 2 : 1);
		if (d->features & ~features_known[d->version])
			return xasprintf("the block map has features 0x%x at byte %zu, which are unknown in its "
					 "version %u; build without them or update profd",
					 d->features, offset, d->version);
	}
	read_function(d);
	if (!d->in.bad)
		return NULL;
	map->functions.count = before.functions.count;
	map->ranges.count = before.ranges.count;
	map->blocks.count = before.blocks.count;
	map->calls.count = before.calls.count;
	map->successors.count = before.successors.count;
	return xasprintf("the block map is damaged or cut short from byte %zu on; use an intact copy of the binary",
			 offset);
}

void block_map_decode(struct block_map *map, const void *data, size_t size, struct block_map_format format)
{
	struct decoder d = { .in = cursor_over(data, size), .map = map, .format = format };
	CLEANUP(freep) char *problem = NULL;

	while (d.in.left && !problem)
		problem = read_record(&d, size - d.in.left);
	if (!map->problem)
		map->problem = TAKE(problem);
}

DEFINE_COMPARE_2(function_compare, struct mapped_function, vaddr, first_block)

DEFINE_COMPARE_2(range_compare, struct mapped_range, vaddr, first_block)

void block_map_sort(struct block_map *map)
{
	vec_sort(&map->functions, function_compare);
	vec_sort(&map->ranges, range_compare);
}
