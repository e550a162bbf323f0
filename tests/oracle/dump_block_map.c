/* Prints a binary's block map as JSON, with llvm-readobj's names. Usage: dump_block_map BINARY [DEBUG-FILE] */
#include <inttypes.h>

#include "analysis/binary/code/block_map/read.h"
#include "common/base/io.h"

static void print_block(const struct block_map *map, const struct mapped_range *range, const struct mapped_block *block)
{
	printf("{\"ID\":%u,\"Offset\":%" PRIu64 ",\"Size\":%u,\"Flags\":%u,\"Hash\":%" PRIu64 ",\"Frequency\":%" PRIu64
	       ",\"PostLink Frequency\":%" PRIu64 ",\"Callsite End Offsets\":[",
	       block->id, block->vaddr - range->vaddr, block->size, block->flags, block->hash, block->frequency,
	       block->post_link_count);
	for (uint32_t i = 0; i < block->call_count; i++)
		printf("%s%u", i ? "," : "", map->calls.items[block->first_call + i]);
	printf("],\"Successors\":[");
	for (uint32_t i = 0; i < block->successor_count; i++) {
		const struct mapped_successor *to = &map->successors.items[block->first_successor + i];

		printf("%s[%u,%u,%" PRIu64 "]", i ? "," : "", to->id, to->probability, to->post_link_count);
	}
	printf("]}");
}

/* One line for each range, with what is known of its function. */
static void print_range(const struct block_map *map, const struct mapped_range *range)
{
	const struct mapped_function *function = block_map_find(map, range->vaddr);
	const bool has[] = { function->has_entry_count, function->has_frequencies,	function->has_probabilities,
			     function->has_hashes,	function->has_post_link_counts, function->calls_mark_starts };

	printf("{\"Base Address\":%" PRIu64 ",\"At\":%" PRIu64 ",\"FuncEntryCount\":%" PRIu64
	       ",\"Index\":%u,\"Count\":%u,\"Has\":\"",
	       range->vaddr, function->vaddr, function->entry_count, range->first_block - function->first_block,
	       function->block_count);
	for (size_t i = 0; i < ARRAY_SIZE(has); i++) {
		if (has[i])
			putchar("efphls"[i]);
	}
	printf("\",\"Blocks\":[");
	for (uint32_t i = 0; i < range->block_count; i++) {
		fputs(i ? "," : "", stdout);
		print_block(map, range, &map->blocks.items[range->first_block + i]);
	}
	printf("]}\n");
}

int main(int argc, char **argv)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(block_map_clear) struct block_map map = { 0 };

	if (argc < 2 || elf_file_open(open_regular(argv[1]), &file, NULL) < 0 ||
	    (argc > 2 && !elf_file_offer_debug(file, open_regular(argv[2]))))
		return 2;
	block_map_read(file, &map);
	vec_each(range, &map.ranges)
		print_range(&map, range);
	if (map.problem)
		log_line("%s", map.problem);
	return map.problem != NULL;
}
