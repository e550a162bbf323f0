/* Block map sections. The first byte picks the format. Every index in what is decoded must be safe to follow. */
#include "analysis/binary/code/block_map/codec.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(block_map_clear) struct block_map map = { 0 };
	size_t owned = 0;

	if (!size)
		return 0;
	block_map_decode(&map, data + 1, size - 1,
			 (struct block_map_format){ .unversioned = data[0] & 1, .address_size = data[0] & 2 ? 4 : 8 });
	block_map_sort(&map);
	REQUIRE(size == 1 || map.functions.count || map.problem);
	vec_each(function, &map.functions) {
		REQUIRE((size_t)function->first_block + function->block_count <= map.blocks.count);
		REQUIRE(block_map_find(&map, function->vaddr));
		owned += function->block_count;
	}
	REQUIRE(owned == map.blocks.count);
	vec_each(range, &map.ranges) {
		REQUIRE((size_t)range->first_block + range->block_count <= map.blocks.count);
		REQUIRE(block_map_find(&map, range->vaddr)->block_count <= owned);
	}
	vec_each(block, &map.blocks) {
		REQUIRE(block->vaddr + block->size >= block->vaddr);
		REQUIRE((size_t)block->first_successor + block->successor_count <= map.successors.count);
		REQUIRE((size_t)block->first_call + block->call_count <= map.calls.count);
		for (uint32_t i = 0; i < block->call_count; i++)
			REQUIRE(map.calls.items[block->first_call + i] <= block->size);
	}
	vec_each(successor, &map.successors)
		REQUIRE(successor->probability <= PROBABILITY_ONE);
	return 0;
}
