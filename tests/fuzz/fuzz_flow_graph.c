/* Blocks, edges and counts of arbitrary code, with whatever tables and map its file holds. */
#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "common/base/cursor.h"
#include "tests/fuzz/fuzz.h"

#define FUNCTIONS_MAX 16
#define COUNTS 32

/* The file's last bytes stand for counts in and around the function. */
static void make_profile(const uint8_t *data, size_t size, const struct function *function, struct profile *ret)
{
	const size_t wanted = MIN(size, (size_t)COUNTS * 4);
	struct cursor c = cursor_over(data + size - wanted, wanted);

	for (int i = 0; i < COUNTS; i++) {
		const uint8_t kind = cursor_u8(&c) % COUNT_KINDS, from = cursor_u8(&c), to = cursor_u8(&c);

		vec_push(&ret->kinds[kind],
			 { function->vaddr + from, function->vaddr + to, COUNT_MAX >> cursor_u8(&c) % 63 });
	}
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		counts_normalize(&ret->kinds[kind]);
}

static void check_graph(const struct flow_graph *graph)
{
	uint64_t end = graph->function->vaddr;

	vec_each(instruction, &graph->instructions) {
		REQUIRE(instruction->vaddr == end && instruction->size);
		end += instruction->size;
	}
	REQUIRE(end == graph->function->vaddr + graph->function->size && graph->blocks.count);
	end = graph->function->vaddr;
	vec_each(block, &graph->blocks) {
		REQUIRE(block->vaddr >= end && block->count <= COUNT_MAX);
		REQUIRE(block->first_instruction + block->instruction_count <= graph->instructions.count);
		REQUIRE(block->first_edge + block->edge_count <= graph->edges.count);
		REQUIRE(!block->size || flow_graph_find_block(graph, block->vaddr) == block);
		end = block->vaddr + block->size;
	}
	vec_each(edge, &graph->edges)
		REQUIRE((edge->to == BLOCK_OUTSIDE || edge->to < graph->blocks.count) && edge->count <= COUNT_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(program_clear) struct program program = { 0 };
	enum name_source names;
	struct error err;

	if (elf_file_open(fuzz_file(data, size), &file, &err) < 0 ||
	    elf_file_read_layout(file, &layout, &names, &err) < 0 || program_init(&program, file, layout, &err) < 0)
		return 0;
	for (size_t i = 0; i < MIN(layout->functions.count, FUNCTIONS_MAX); i++) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };
		CLEANUP(profile_clear) struct profile profile = { 0 };

		if (flow_graph_build(&program, &layout->functions.items[i], &graph, &err) < 0)
			continue;
		free(disassembler_format(program.disassembler, graph.code.items, graph.code.count, 0, "label"));
		make_profile(data, size, graph.function, &profile);
		flow_graph_count(&graph, &profile);
		check_graph(&graph);
		counts_clear(&profile.kinds[COUNT_RANGE]);
		flow_graph_count(&graph, &profile);
		check_graph(&graph);
	}
	return 0;
}
