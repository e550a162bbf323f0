#include "analysis/annotate/annotate.h"

#include <inttypes.h>

#include "analysis/annotate/parts.h"
#include "common/base/text/quantity.h"

struct annotation {
	const struct annotated_binary *binary;
	struct function_parts parts;
	uint32_t *first_numbers; /* for each part: blocks without an id of the function's map are numbered from here */
	uint64_t samples;
	double weight, instructions_run;
	uint64_t entries;	  /* the count of the first block */
	uint64_t entry_frequency; /* the compiler's for it */
};

static void annotation_clear(struct annotation *annotation)
{
	function_parts_clear(&annotation->parts);
	free(annotation->first_numbers);
}

const char *annotate_beliefs(const struct program *program)
{
	bool believes = false, counted = false, trained = false;

	vec_each(function, &program->map.functions) {
		believes |= function->has_probabilities || function->has_frequencies;
		counted |= function->has_entry_count;
		trained |= function->has_entry_count && function->entry_count;
	}
	if (!believes || program->map_is_stale)
		return "none";
	if (!counted)
		return "unknown";
	return trained ? "profile" : "static";
}

void annotate_put_source(const struct annotated_binary *binary, uint64_t vaddr, json_t *object)
{
	struct source_line source;

	if (!binary->debug_info || !debug_info_line(binary->debug_info, vaddr, &source) || !source.line)
		return;
	json_put(object, "file", json_text(source.file));
	json_put(object, "line", json_count(source.line));
}

uint64_t annotate_outflow(const struct flow_graph *graph, const struct block *block)
{
	uint64_t outflow = 0;

	for (uint32_t i = 0; i < block->edge_count; i++)
		outflow = count_add(outflow, graph->edges.items[block->first_edge + i].count);
	return outflow;
}

struct edge_bounds annotate_bounds(const struct annotated_binary *binary, const struct flow_graph *graph)
{
	if (!graph->estimated)
		return (struct edge_bounds){ 0 };
	return edge_bounds_find(binary->program, graph, &binary->profile->kinds[COUNT_IP], binary->event);
}

json_t *annotate_edge(const struct flow_graph *graph, const struct edge_bounds *bounds, size_t position,
		      uint64_t outflow)
{
	const struct edge *edge = &graph->edges.items[position];
	json_t *object = json_object();

	json_put(object, "address",
		 edge->vaddr && edge->vaddr != ADDRESS_FOREIGN ? json_address(edge->vaddr) : json_null());
	json_put(object, "count", json_count(edge->count));
	if (outflow)
		json_put(object, "probability", json_real((double)edge->count / (double)outflow));
	if (graph->estimated) {
		json_put(object, "min_probability", json_real(bounds->items[position].min));
		json_put(object, "max_probability", json_real(bounds->items[position].max));
	} else {
		json_put(object, "mispredicts", json_count(edge->mispredicts));
	}
	if (edge->has_belief)
		json_put(object, "compiler",
			 json_pack("{so sf}", "numerator", json_count(edge->belief), "probability",
				   (double)edge->belief / PROBABILITY_ONE));
	return object;
}

/* A part that was outlined into a function of its own has a map of its own, whose ids would clash. */
static bool has_map_ids(const struct annotation *annotation, const struct flow_graph *graph)
{
	return graph->mapped && graph->mapped == annotation->parts.items[0].mapped;
}

static uint32_t block_id(const struct annotation *annotation, const struct flow_graph *graph, const struct block *block)
{
	if (has_map_ids(annotation, graph))
		return block->id;
	return annotation->first_numbers[graph - annotation->parts.items] + (uint32_t)(block - graph->blocks.items);
}

static struct label block_label(bool mapped, uint32_t id)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), "%s%" PRIu32, mapped ? "BB" : "L", id);
	return label;
}

/* The block of any part that holds the address, or NULL. */
static const struct block *find_block(const struct annotation *annotation, uint64_t vaddr,
				      const struct flow_graph **ret_graph)
{
	vec_each(graph, &annotation->parts) {
		const struct block *block = flow_graph_find_block(graph, vaddr);

		if (block) {
			*ret_graph = graph;
			return block;
		}
	}
	return NULL;
}

/* "name" or "name+0x1c", or NULL outside any function. The caller frees it. */
static char *symbol_at(const struct annotation *annotation, uint64_t vaddr)
{
	const struct layout *layout = annotation->binary->program->layout;
	const struct function *function = layout_find_function(layout, vaddr);

	if (!function)
		return NULL;

	CLEANUP(freep) char *name = layout_function_label(layout, function);

	return vaddr == function->vaddr ? TAKE(name) : xasprintf("%s+0x%" PRIx64, name, vaddr - function->vaddr);
}

/* What stands for a direct transfer's target, or NULL. The caller frees it. */
static char *operand_label(const struct annotation *annotation, const struct instruction *instruction)
{
	const struct flow_graph *graph = NULL;
	const struct block *block = find_block(annotation, instruction->target, &graph);

	if (instruction->flow != FLOW_CALL && block && block->vaddr == instruction->target)
		return xasprintf("<%s>",
				 block_label(has_map_ids(annotation, graph), block_id(annotation, graph, block)).text);

	CLEANUP(freep) char *symbol = symbol_at(annotation, instruction->target);

	return symbol ? xasprintf("<%s>", symbol) : NULL;
}

static void put_samples(const struct annotation *annotation, const struct instruction *instruction, json_t *object)
{
	const struct counts *counts = &annotation->binary->profile->kinds[COUNT_IP];
	uint64_t samples = 0;
	double weight = 0;

	for (size_t i = vec_upper_bound(counts, from, instruction->vaddr + instruction->size - 1);
	     i && counts->items[i - 1].from >= instruction->vaddr; i--) {
		samples = count_add(samples, counts->items[i - 1].count);
		weight += counts->items[i - 1].weight;
	}
	json_put(object, "samples", json_count(samples));
	json_put(object, "share", json_percent(weight, annotation->weight));
}

static json_t *describe_instruction(const struct annotation *annotation, const struct flow_graph *graph,
				    const struct instruction *instruction)
{
	bool direct =
		instruction->flow == FLOW_CALL || instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP;
	size_t offset = instruction->vaddr - graph->function->vaddr;
	CLEANUP(freep) char *label = direct ? operand_label(annotation, instruction) : NULL;
	CLEANUP(freep)
	char *text = disassembler_format(annotation->binary->program->disassembler, graph->code.items + offset,
					 graph->code.count - offset, instruction->vaddr, label);
	json_t *object = json_object();

	for (char *tab = strchr(text, '\t'); tab && (!label || !strchr(label, '\t')); tab = strchr(tab, '\t'))
		*tab = ' ';
	json_put(object, "address", json_address(instruction->vaddr));
	json_put(object, "size", json_count(instruction->size));
	json_put(object, "text", json_text(text));
	if (instruction->target)
		json_put(object, "target", json_address(instruction->target));
	put_samples(annotation, instruction, object);
	annotate_put_source(annotation->binary, instruction->vaddr, object);
	return object;
}

static void put_id(json_t *object, bool mapped, uint32_t id)
{
	json_put(object, "id", json_count(id));
	json_put(object, "label", json_text(block_label(mapped, id).text));
}

static json_t *describe_successor(const struct annotation *annotation, const struct flow_graph *graph,
				  const struct edge_bounds *bounds, size_t position, uint64_t outflow)
{
	const struct edge *edge = &graph->edges.items[position];
	json_t *object = annotate_edge(graph, bounds, position, outflow);
	const struct flow_graph *other = NULL;
	const struct block *block = find_block(annotation, edge->vaddr, &other);

	if (has_map_ids(annotation, graph) && edge->to_id != UINT32_MAX) {
		put_id(object, true, edge->to_id);
	} else if (block) {
		put_id(object, has_map_ids(annotation, other), block_id(annotation, other, block));
	} else {
		CLEANUP(freep) char *symbol = symbol_at(annotation, edge->vaddr);

		json_put(object, "id", json_null());
		json_put(object, "label", json_text(symbol ? symbol : "[elsewhere]"));
	}
	return object;
}

static void put_compiler(const struct annotation *annotation, const struct flow_graph *graph, const struct block *block,
			 json_t *object)
{
	json_auto_t *compiler = json_object();

	if (!has_map_ids(annotation, graph))
		return;
	if (graph->mapped->has_entry_count && block == annotation->parts.items[0].blocks.items)
		json_put(compiler, "entry_count", json_count(graph->mapped->entry_count));
	if (graph->mapped->has_frequencies && annotation->entry_frequency)
		json_put(compiler, "frequency",
			 json_real((double)block->frequency / (double)annotation->entry_frequency));
	if (json_object_size(compiler))
		json_put(object, "compiler", TAKE(compiler));
}

static double instructions_run(const struct block *block)
{
	return (double)block->count * block->instruction_count;
}

static json_t *describe_block(const struct annotation *annotation, const struct flow_graph *graph,
			      const struct edge_bounds *bounds, const struct block *block)
{
	json_t *object = json_object(), *successors = json_array(), *instructions = json_array();
	uint64_t outflow = annotate_outflow(graph, block);

	put_id(object, has_map_ids(annotation, graph), block_id(annotation, graph, block));
	json_put(object, "part", json_count((uint64_t)(graph - annotation->parts.items)));
	json_put(object, "address", json_address(block->vaddr));
	json_put(object, "size", json_count(block->size));
	json_put(object, "count", json_count(block->count));
	if (annotation->entries)
		json_put(object, "frequency", json_real((double)block->count / (double)annotation->entries));
	json_put(object, "samples", json_count(block->samples));
	json_put(object, "share",
		 annotation->samples ? json_percent(block->weight, annotation->weight)
				     : json_percent(instructions_run(block), annotation->instructions_run));
	put_compiler(annotation, graph, block, object);
	for (uint32_t i = 0; i < block->edge_count; i++)
		json_array_append_new(successors,
				      describe_successor(annotation, graph, bounds, block->first_edge + i, outflow));
	for (uint32_t i = 0; i < block->instruction_count; i++)
		json_array_append_new(instructions,
				      describe_instruction(annotation, graph,
							   &graph->instructions.items[block->first_instruction + i]));
	json_put(object, "successors", successors);
	json_put(object, "instructions", instructions);
	return object;
}

/* Samples in the padding between blocks are the function's too. */
static void add_samples(struct annotation *annotation, const struct function *function)
{
	const struct counts *counts = &annotation->binary->profile->kinds[COUNT_IP];

	for (size_t i = vec_upper_bound(counts, from, function->vaddr + function->size - 1);
	     i && counts->items[i - 1].from >= function->vaddr; i--) {
		annotation->samples = count_add(annotation->samples, counts->items[i - 1].count);
		annotation->weight += counts->items[i - 1].weight;
	}
}

static void add_up(struct annotation *annotation)
{
	const struct flow_graph *first = annotation->parts.items;
	uint32_t next = 0;

	vec_each(graph, &annotation->parts) {
		add_samples(annotation, graph->function);
		vec_each(block, &graph->blocks) {
			annotation->instructions_run += instructions_run(block);
			if (has_map_ids(annotation, graph))
				next = MAX(next, block->id + 1);
		}
	}
	annotation->first_numbers = xcalloc(annotation->parts.count, sizeof(*annotation->first_numbers));
	vec_each(graph, &annotation->parts) {
		annotation->first_numbers[graph - first] = next;
		if (!has_map_ids(annotation, graph))
			next += (uint32_t)graph->blocks.count;
	}
	if (first->blocks.count) {
		/* An entry block is short and seldom sampled, so ratios to an estimate of it would be noise. */
		annotation->entries = first->estimated ? 0 : first->blocks.items[0].count;
		annotation->entry_frequency = first->blocks.items[0].frequency;
	}
}

int annotate_function(const struct annotated_binary *binary, const struct function *function, json_t *report,
		      struct error *err)
{
	CLEANUP(annotation_clear) struct annotation annotation = { .binary = binary };
	const struct layout *layout = binary->program->layout;

	if (function_parts_build(binary->program, function, binary->profile, &annotation.parts, err) < 0)
		return err->code;
	add_up(&annotation);

	const struct flow_graph *first = annotation.parts.items;
	json_t *described = function_describe(layout, first->function), *parts = json_array(), *blocks = json_array();

	vec_each(graph, &annotation.parts) {
		CLEANUP(edge_bounds_clear) struct edge_bounds bounds = annotate_bounds(binary, graph);

		json_array_append_new(parts, function_describe(layout, graph->function));
		vec_each(block, &graph->blocks)
			json_array_append_new(blocks, describe_block(&annotation, graph, &bounds, block));
	}
	json_put(described, "samples", json_count(annotation.samples));
	json_put(described, "share", json_percent(annotation.weight, counts_weight(&binary->profile->kinds[COUNT_IP])));
	json_put(report, "function", described);
	json_put(report, "estimated", json_boolean(first->estimated));
	json_put(report, "stale_map", json_boolean(binary->program->map_is_stale));
	json_put(report, "block_source", json_text(first->mapped ? "map" : "disassembly"));
	json_put(report, "beliefs", json_text(first->mapped ? annotate_beliefs(binary->program) : "none"));
	json_put(report, "parts", parts);
	json_put(report, "blocks", blocks);
	return 0;
}
