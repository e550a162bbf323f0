#include "analysis/binary/blocks/table.h"

void block_table_clear(struct block_table *table)
{
	vec_clear(&table->blocks);
	vec_clear(&table->lines);
	vec_clear(&table->source_functions);
	vec_clear(&table->shapes);
}

uint32_t block_table_find(const struct block_table *table, uint64_t vaddr)
{
	const size_t end = vec_upper_bound(&table->blocks, vaddr, vaddr);

	if (!end || vaddr - table->blocks.items[end - 1].vaddr >= table->blocks.items[end - 1].size)
		return BLOCK_NONE;
	return (uint32_t)end - 1;
}
