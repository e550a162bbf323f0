#include "worker/annotate/report.h"

#include <inttypes.h>

#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/go/table.h"
#include "analysis/coverage/coverage.h"
#include "common/base/text/quantity.h"
#include "worker/heat/report.h"

/* Adds `file` and `line` to the object, if they are known. */
static void put_source(const struct annotated_binary *binary, uint64_t vaddr, json_t *object)
{
	struct source_line source = { 0 };

	if (!binary->debug_info || !debug_info_line(binary->debug_info, vaddr, &source))
		go_table_line(go_table_of(binary->program->file), vaddr, &source);
	if (!source.line)
		return;
	json_put(object, "file", json_text(source.file));
	json_put(object, "line", json_count(source.line));
}

static json_t *describe_edge(const struct flow_graph *graph, const struct edge_bounds *bounds, size_t position,
			     uint64_t outflow)
{
	const struct edge *edge = &graph->edges.items[position];
	bool known = edge->vaddr && edge->vaddr != ADDRESS_FOREIGN;
	json_t *object = json_pack("{so? so}", "address", known ? json_address(edge->vaddr) : NULL, "count",
				   json_count(edge->count));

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
	struct counts samples = counts_in_interval(&annotation->binary->profile->kinds[COUNT_IP],
						   address_interval_at(instruction->vaddr, instruction->size));

	for (char *tab = strchr(text, '\t'); tab && (!label || !strchr(label, '\t')); tab = strchr(tab, '\t'))
		*tab = ' ';

	json_t *object = json_pack("{so so so so* so so}", "address", json_address(instruction->vaddr), "size",
				   json_count(instruction->size), "text", json_text(text), "target",
				   instruction->target ? json_address(instruction->target) : NULL, "samples",
				   json_count(counts_total(&samples)), "share",
				   json_percent(counts_weight(&samples), annotation->weight));

	put_source(annotation->binary, instruction->vaddr, object);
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
	json_t *object = describe_edge(graph, bounds, position, outflow);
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

/* Returns the object. */
static json_t *put_state(json_t *object, const struct code_states *states, const struct block *block)
{
	struct code_stretch code = code_states_of(states, block->vaddr, block->size);

	if (block->samples)
		code.state = COVERAGE_EXECUTED;
	if (states->count)
		json_put(object, "state", json_text(coverage_state_name(code.state)));
	if (code.state == COVERAGE_NEVER_ENTERED)
		json_put(object, "watched_ns", json_integer(code.watched_ns));
	return object;
}

int annotate_function(const struct annotated_binary *binary, const struct function *function,
		      const struct code_states *states, json_t *report, struct error *err)
{
	CLEANUP(annotation_clear) struct annotation annotation = { .binary = binary };
	const struct layout *layout = binary->program->layout;

	if (annotation_build(&annotation, function, err) < 0)
		return err->code;

	const struct flow_graph *first = annotation.parts.items;
	json_t *described = function_describe(layout, first->function), *parts = json_array(), *blocks = json_array();

	vec_each(graph, &annotation.parts) {
		CLEANUP(edge_bounds_clear) struct edge_bounds bounds = annotate_bounds(binary, graph);

		json_array_append_new(parts, function_describe(layout, graph->function));
		vec_each(block, &graph->blocks)
			json_array_append_new(
				blocks, put_state(describe_block(&annotation, graph, &bounds, block), states, block));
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

/* Builds the graph again, which for the few that are listed costs less than keeping every function's. */
static int describe_branch(const struct annotated_binary *binary, const struct branch *branch, json_t *list,
			   struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

	if (flow_graph_build(binary->program, branch->function, &graph, err) < 0)
		return err->code;
	flow_graph_count(&graph, binary->profile);

	CLEANUP(edge_bounds_clear) struct edge_bounds bounds = annotate_bounds(binary, &graph);
	CLEANUP(freep) char *name = layout_function_label(binary->program->layout, branch->function);
	const struct block *block = &graph.blocks.items[branch->position];
	uint64_t outflow = annotate_outflow(&graph, block);
	json_t *object = json_object(), *successors = json_array();

	for (uint32_t i = 0; i < block->edge_count; i++) {
		const struct edge *edge = &graph.edges.items[block->first_edge + i];
		json_t *successor = describe_edge(&graph, &bounds, block->first_edge + i, outflow);
		bool inside = edge->to_id != UINT32_MAX;

		json_put(successor, "id", inside ? json_count(edge->to_id) : json_null());
		json_put(successor, "label", json_text(inside ? block_label(true, edge->to_id).text : "[elsewhere]"));
		json_array_append_new(successors, successor);
	}
	json_put(object, "function", json_text(name));
	put_id(object, true, block->id);
	json_put(object, "address", json_address(branch->vaddr));
	put_source(binary, branch->vaddr, object);
	json_put(object, "drift", json_percent(branch->drift, 1));
	json_put(object, "within_noise", json_boolean(branch->within_noise));
	json_put(object, "observations", json_count(branch->observations));
	json_put(object, "trained", json_boolean(graph.mapped && graph.mapped->entry_count));
	json_put(object, "successors", successors);
	json_array_append_new(list, object);
	return 0;
}

int drift_report(const struct annotated_binary *binary, const struct drift_request *request, json_t *report,
		 struct error *err)
{
	CLEANUP(branches_clear) struct branches ranked = { 0 };
	struct drift drift = { 0 };
	json_auto_t *list = json_array();

	if (drift_rank(binary, request, &ranked, &drift, err) < 0)
		return err->code;
	for (size_t i = 0; i < MIN(ranked.count, request->limit); i++)
		if (describe_branch(binary, &ranked.items[i], list, err) < 0)
			return err->code;
	json_put(report, "estimated", json_boolean(drift.estimated));
	json_put(report, "beliefs", json_text(annotate_beliefs(binary->program)));
	json_put(report, "min_count", json_count(drift.min_count));
	json_put(report, "ranked", json_count(ranked.count));
	json_put(report, "undecided", json_count(drift.undecided));
	json_put(report, "too_rare", json_count(drift.too_rare));
	json_put(report, "branches", TAKE(list));
	return 0;
}
