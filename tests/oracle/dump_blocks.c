/*
 * Prints a binary's blocks, for comparison with traces and other tools. Usage: dump_blocks blocks|recovered|text BINARY
 * Standard input has the profile, a count a line: KIND FROM TO COUNT MISPREDICTS. All numbers are hexadecimal.
 */
#include <inttypes.h>

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "common/base/io.h"

static void read_profile(struct profile *profile)
{
	char line[256];

	while (fgets(line, sizeof(line), stdin)) {
		uint64_t fields[5];
		char *rest = line;

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strtoull(rest, &rest, 16);
		vec_push(&profile->kinds[fields[0] % COUNT_KINDS], { fields[1], fields[2], fields[3], fields[4] });
	}
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		counts_normalize(&profile->kinds[kind]);
}

static void print_instructions(struct program *program, const struct flow_graph *graph)
{
	vec_each(instruction, &graph->instructions) {
		const size_t at = instruction->vaddr - graph->function->vaddr;
		CLEANUP(freep)
		char *text = disassembler_format(program->disassembler, graph->code.items + at, instruction->size,
						 instruction->vaddr, NULL);

		printf("instruction %" PRIx64 " %x %" PRIx64 " %s\n", instruction->vaddr, instruction->flow,
		       instruction->target, text);
	}
}

static void print_blocks(const struct flow_graph *graph)
{
	vec_each(block, &graph->blocks) {
		printf("block %" PRIx64 " %x %" PRIx64 " %x\n", block->vaddr, block->size, block->count,
		       block->landing_pad);
		for (uint32_t i = 0; i < block->edge_count; i++) {
			const struct edge *edge = &graph->edges.items[block->first_edge + i];

			printf("edge %" PRIx64 " %" PRIx64 " %" PRIx64 " %x\n", edge->vaddr, edge->count,
			       edge->mispredicts, edge->has_belief);
		}
	}
}

static int dump(const char *mode, const char *path, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(program_clear) struct program program = { 0 };
	CLEANUP(profile_clear) struct profile profile = { 0 };
	enum name_source names;

	if (elf_file_open(open_regular(path), &file, err) < 0 || elf_file_read_layout(file, &layout, &names, err) < 0 ||
	    program_init(&program, file, layout, err) < 0)
		return err->code;
	program.ignore_map = streq(mode, "recovered");
	read_profile(&profile);
	vec_each(function, &layout->functions) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

		if (flow_graph_build(&program, function, &graph, err) < 0)
			return err->code;
		flow_graph_count(&graph, &profile);
		printf("function %" PRIx64 " %x %d %s\n", function->vaddr, function->size, !!graph.mapped,
		       layout_string(layout, function->name));
		if (streq(mode, "text"))
			print_instructions(&program, &graph);
		else
			print_blocks(&graph);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc != 3)
		return 2;
	if (dump(argv[1], argv[2], &err) < 0) {
		log_line("%s", err.message);
		return 1;
	}
	return 0;
}
