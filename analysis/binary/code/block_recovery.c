/* Finds a function's instructions, and where its blocks start, from the code alone. */
#include <inttypes.h>

#include "analysis/binary/code/recovery.h"
#include "analysis/binary/symbol_name.h"
#include "common/base/compare.h"

/* Some programs have many static functions of one name, but no function has more parts than this. */
#define NAMESAKES_MAX 64

enum mark {
	MARK_NONE,
	MARK_DATA,
	MARK_CODE,
	MARK_LANDING_PAD
};

/* Notes what an instruction says about bytes further on. */
static void mark_ahead(struct program *program, const struct flow_graph *graph, const struct instruction *instruction,
		       uint8_t *marks)
{
	if (!function_holds(graph->function, instruction->target))
		return;

	uint8_t *mark = &marks[instruction->target - graph->function->vaddr];
	if (instruction_jumps(instruction) || instruction->flow == FLOW_CALL)
		*mark = MARK_CODE;
	else if (!*mark &&
		 disassembler_effect(program->disassembler, instruction_bytes(graph, instruction), instruction).kind ==
			 EFFECT_LOAD)
		*mark = MARK_DATA;
}

/*
 * One sweep. After an instruction that does not continue there may be data, so until the next known target nothing
 * may run across one, and what the code loads from is not decoded.
 */
static void sweep(struct program *program, struct flow_graph *graph)
{
	const size_t size = graph->code.count;
	CLEANUP(freep) uint8_t *marks = xcalloc(size, 1);
	bool reached = true, in_data = false;

	vec_reserve(&graph->instructions, size / 4);
	for (size_t at = 0; at < size;) {
		struct instruction next = disassembler_decode(program->disassembler, graph->code.items + at, size - at,
							      graph->function->vaddr + at);

		reached |= marks[at] == MARK_CODE;
		in_data = !reached && (in_data || marks[at] == MARK_DATA);
		for (uint8_t i = 1; !reached && i < next.size; i++)
			if (marks[at + i])
				next = (struct instruction){ .vaddr = next.vaddr, .size = i, .flow = FLOW_INVALID };
		if (in_data)
			next = (struct instruction){ .vaddr = next.vaddr, .size = next.size, .flow = FLOW_INVALID };
		mark_ahead(program, graph, &next, marks);
		reached &= instruction_continues(&next);
		/* A branch over one byte skips a lock prefix. That is code, even if the way to it is not known yet. */
		reached |= next.flow == FLOW_BRANCH && next.target == next.vaddr + next.size + 1;
		vec_push(&graph->instructions, next);
		at += next.size;
	}
}

int flow_graph_decode(struct program *program, struct flow_graph *graph, struct error *err)
{
	const struct function *function = graph->function;

	if (!function->size ||
	    elf_file_load(program->file, function->vaddr, function->size, &graph->code).left < function->size)
		return error_set(err, -EBADMSG,
				 "the binary does not hold the %" PRIu32 " bytes of code at 0x%" PRIx64
				 "; name a whole copy with --binary",
				 function->size, function->vaddr);
	sweep(program, graph);
	return 0;
}

static void add_exits(const struct flow_graph *graph, const struct transfers *tables, struct addresses *out)
{
	vec_each(instruction, &graph->instructions)
		if (instruction_jumps(instruction) && !function_holds(graph->function, instruction->target))
			vec_push(out, instruction->target);
	vec_each(transfer, tables)
		if (!function_holds(graph->function, transfer->to))
			vec_push(out, transfer->to);
}

/* Cached, so that a large function is not decoded again for each one that ends in a jump to it. */
static struct exit_run exits_of(struct program *program, const struct function *function)
{
	struct program_cache *cache = &program->cache;

	if (!cache->exits_of)
		cache->exits_of = xcalloc(program->layout->functions.count, sizeof(*cache->exits_of));

	struct exit_run *run = &cache->exits_of[function - program->layout->functions.items];
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };

	if (!run->known && flow_graph_decode(program, &graph, NULL) == 0) {
		CLEANUP(transfers_clear) struct transfers tables = jump_tables_read(program, &graph);

		run->first = cache->exits.count;
		add_exits(&graph, &tables, &cache->exits);
		run->count = cache->exits.count - run->first;
	}
	run->known = true;
	return *run;
}

static uint64_t stem_hash(const struct layout *layout, const struct function *function)
{
	const char *name = layout_string(layout, function->name);

	return hash_bytes(name, symbol_name_stem_length(name));
}

DEFINE_COMPARE(compare_stems, struct stem, hash)

/* Adds the addresses of the functions that are, by their names, other parts of this one. */
static void add_namesakes(struct program *program, const struct function *function, struct addresses *out)
{
	const struct layout *layout = program->layout;
	struct program_cache *cache = &program->cache;

	if (!function->name)
		return;
	if (!cache->has_stems) {
		vec_each(each, &layout->functions)
			if (each->name)
				vec_push(&cache->stems, { stem_hash(layout, each), each });
		vec_sort(&cache->stems, compare_stems);
		cache->has_stems = true;
	}

	const uint64_t hash = stem_hash(layout, function);
	const size_t end = vec_upper_bound(&cache->stems, hash, hash);

	for (size_t i = end; i > 0 && end - i < NAMESAKES_MAX && cache->stems.items[i - 1].hash == hash; i--)
		vec_push(out, cache->stems.items[i - 1].function->vaddr);
}

static void mark_start(const struct flow_graph *graph, uint8_t *starts, uint64_t vaddr, enum mark mark)
{
	if (function_holds(graph->function, vaddr)) {
		const size_t at = instruction_position(graph, vaddr);

		starts[at] = MAX(starts[at], (uint8_t)mark);
	}
}

static void mark_landing_pads(struct program *program, const struct flow_graph *graph, const struct function *part,
			      uint8_t *starts)
{
	CLEANUP(call_sites_clear) struct call_sites sites = landing_pads_read(program, part);

	vec_each(site, &sites)
		mark_start(graph, starts, site->pad, MARK_LANDING_PAD);
}

/* Another part of the function is one that it jumps to, or that has its name. */
static void mark_entries_from_other_parts(struct program *program, const struct flow_graph *graph,
					  const struct transfers *tables, uint8_t *starts)
{
	CLEANUP(addresses_clear) struct addresses places = { 0 };
	const struct function *previous = NULL;

	add_exits(graph, tables, &places);
	add_namesakes(program, graph->function, &places);
	vec_sort(&places, address_compare);
	vec_each(place, &places) {
		const struct function *part = layout_find_function(program->layout, *place);

		if (!part || part == previous || part->vaddr == graph->function->vaddr)
			continue;
		previous = part;
		if (part->name && stem_hash(program->layout, part) == stem_hash(program->layout, graph->function))
			mark_landing_pads(program, graph, part, starts);

		const struct exit_run run = exits_of(program, part);
		for (size_t i = 0; i < run.count; i++)
			mark_start(graph, starts, program->cache.exits.items[run.first + i], MARK_CODE);
	}
}

static void mark_starts(struct program *program, const struct flow_graph *graph, const struct transfers *tables,
			uint8_t *starts)
{
	starts[0] = MARK_CODE;
	vec_each(instruction, &graph->instructions)
		if (instruction_jumps(instruction) || instruction->flow == FLOW_CALL)
			mark_start(graph, starts, instruction->target, MARK_CODE);
	vec_each(transfer, tables)
		mark_start(graph, starts, transfer->to, MARK_CODE);
	mark_landing_pads(program, graph, graph->function, starts);
	mark_entries_from_other_parts(program, graph, tables, starts);
}

/* Where the block after a terminator at `at - 1` starts: what only fills the gap belongs to none. */
static size_t skip_gap(const struct flow_graph *graph, const uint8_t *starts, size_t at)
{
	const struct instruction *all = graph->instructions.items;
	const bool runs = instruction_continues(&all[at - 1]);
	size_t end = at;

	while (end < graph->instructions.count && !starts[end] &&
	       (runs ? all[end].padding && all[end].flow == FLOW_NEXT
		     : all[end].padding || all[end].flow == FLOW_INVALID))
		end++;
	return runs && end < graph->instructions.count && !starts[end] ? at : end;
}

void flow_graph_recover_blocks(struct program *program, struct flow_graph *graph, const struct transfers *tables)
{
	const struct instruction *all = graph->instructions.items;
	const size_t count = graph->instructions.count;
	CLEANUP(freep) uint8_t *starts = xcalloc(count, 1);

	mark_starts(program, graph, tables, starts);
	for (size_t first = 0; first < count;) {
		size_t end = first + 1;

		while (end < count && !starts[end] &&
		       (all[end - 1].flow == FLOW_NEXT || instruction_is_call(&all[end - 1])))
			end++;

		const struct block block = {
			.id = (uint32_t)graph->blocks.count,
			.vaddr = all[first].vaddr,
			.size = (uint32_t)(all[end - 1].vaddr + all[end - 1].size - all[first].vaddr),
			.first_instruction = (uint32_t)first,
			.instruction_count = (uint32_t)(end - first),
			.landing_pad = starts[first] == MARK_LANDING_PAD,
		};
		vec_push(&graph->blocks, block);
		first = skip_gap(graph, starts, end);
	}
}
