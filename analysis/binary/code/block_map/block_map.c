#include "analysis/binary/code/block_map/block_map.h"

#include "analysis/binary/sorted.h"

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
	const struct mapped_range *range = sorted_find(&map->ranges, vaddr, vaddr);

	return range ? sorted_find(&map->functions, vaddr, range->function_vaddr) : NULL;
}
