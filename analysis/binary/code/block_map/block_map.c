#include "analysis/binary/code/block_map/block_map.h"

void block_map_clear(struct block_map *map)
{
	vec_clear(&map->functions);
	vec_clear(&map->ranges);
	vec_clear(&map->blocks);
	vec_clear(&map->calls);
	vec_clear(&map->successors);
	free(TAKE(map->problem));
}

const struct mapped_function *block_map_find(const struct block_map *map, uint64_t vaddr)
{
	size_t after = vec_upper_bound(&map->ranges, vaddr, vaddr);

	if (!after || map->ranges.items[after - 1].vaddr != vaddr)
		return NULL;

	uint64_t function_vaddr = map->ranges.items[after - 1].function_vaddr;

	return &map->functions.items[vec_upper_bound(&map->functions, vaddr, function_vaddr) - 1];
}
