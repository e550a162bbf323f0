#include "analysis/export/llvm/contexts/counter.h"

#include "analysis/export/llvm/contexts/shorten.h"
#include "common/base/map_number.h"

/* One call of context_counter_add(). */
struct addition {
	struct context_counter *counter;
	struct sample_places *places;
	const struct context_counts *counts;
	struct sample_path callers; /* of the layout's function */
	struct sample_path path;    /* within it, to the place at hand */
	struct sample_path whole;
	struct map contexts; /* by the hash of `path` without its last place */
	struct map seen;     /* with probes, the context of each body that ran; else the largest count of each line */
};

static void addition_clear(struct addition *addition)
{
	sample_path_clear(&addition->callers);
	sample_path_clear(&addition->path);
	sample_path_clear(&addition->whole);
	map_clear(&addition->contexts);
	map_clear(&addition->seen);
}

void context_counter_clear(struct context_counter *counter)
{
	decoded_code_clear(&counter->code);
	sample_tree_clear(&counter->tree);
	vec_clear(&counter->ran);
}

static struct sample_node *add_context(struct addition *addition)
{
	struct sample_tree *tree = &addition->counter->tree;
	struct sample_path *whole = &addition->whole;
	struct sample_node *node = &tree->root;
	struct sample_place place = { 0 };

	whole->count = 0;
	vec_each(frame, &addition->callers)
		vec_push(whole, *frame);
	vec_each(frame, &addition->path)
		vec_push(whole, *frame);
	sample_path_cut(whole);
	whole->count = context_shorten(whole->items, whole->count - 1, sizeof(*whole->items));
	vec_push(whole, *vec_last(&addition->path));
	vec_each(frame, whole) {
		node = sample_tree_child(tree, node, SAMPLE_FUNCTION, place, frame->name);
		node->checksum = frame->checksum;
		node->function = node->function ?: addition->counts->graph->function;
		place = frame->place;
	}
	node->was_inlined |= addition->path.count > 1;
	return node;
}

/* The line at the end of `path`, which is used up. NULL if its context is new and is not to be `added`. */
static struct sample_node *reach(struct addition *addition, bool added)
{
	struct sample_path *path = &addition->path;
	const struct sample_place place = vec_last(path)->place;

	vec_last(path)->place = (struct sample_place){ 0 };

	const uint64_t key = hash_bytes(path->items, path->count * sizeof(*path->items));
	struct sample_node *context = map_get(&addition->contexts, key);

	if (!context && added)
		map_put(&addition->contexts, key, context = add_context(addition));
	path->count = 0;
	return context ? sample_tree_child(&addition->counter->tree, context, SAMPLE_LINE, place, "") : NULL;
}

static void add_to_probe(struct sample_node *line, uint64_t count)
{
	line->count = count_add(line->count, count);
	line->parent->count = count_add(line->parent->count, count);
}

/* An inlined call takes no branch, so the callee's entries stand for it. Returns the caller's line, or NULL. */
static struct sample_node *add_inlined_call(struct sample_tree *tree, struct sample_node *callee, uint64_t count)
{
	if (callee->parent == &tree->root)
		return NULL;

	struct sample_node *line = sample_tree_child(tree, callee->parent, SAMPLE_LINE, callee->place, "");

	sample_tree_add_target(tree, line, callee->name, count);
	return line;
}

static void count_block_probes(struct addition *addition, uint64_t vaddr, uint64_t runs)
{
	const struct pseudo_probes *probes = &addition->places->probes;
	const struct probe_addresses here = pseudo_probes_at(probes, vaddr);

	vec_each(placed, &here) {
		const struct pseudo_probe *probe = &probes->probes.items[placed->position];

		if (probe->is_call || !sample_places_add_probe(addition->places, probe, &addition->path))
			continue;

		const bool is_inlined = addition->path.count > 1;
		struct sample_node *line = reach(addition, true), *context = line->parent;

		add_to_probe(line, runs);
		map_put(&addition->seen, probe->body, context);
		if (probe->index != PROBE_ENTRY_INDEX)
			continue;
		context->head = count_add(context->head, runs);
		line = is_inlined ? add_inlined_call(&addition->counter->tree, context, runs) : NULL;
		if (line)
			add_to_probe(line, runs);
	}
}

static void count_by_probes(struct addition *addition)
{
	const struct flow_graph *graph = addition->counts->graph;

	for (size_t i = 0; i < graph->instructions.count; i++)
		if (addition->counts->runs[i])
			count_block_probes(addition, graph->instructions.items[i].vaddr, addition->counts->runs[i]);
	map_each(slot, &addition->seen)
		vec_push(&addition->counter->ran, { slot->value, (uint32_t)slot->key });
}

/* A line has the largest count of its instructions, summed over the ways in which the context was reached. */
static void count_line(struct addition *addition, const struct instruction *instruction, uint64_t runs)
{
	const uint64_t rounds = sample_places_add_line(addition->places, instruction->vaddr, &addition->path);
	const bool is_entry =
		addition->path.count == 1 && instruction->vaddr == addition->counts->graph->function->vaddr;
	struct sample_node *line = rounds ? reach(addition, runs) : NULL;

	if (!line || !runs)
		return;

	const uint64_t count = count_multiply(runs, rounds), most = map_get_number(&addition->seen, (uintptr_t)line);
	CLEANUP(freep)
	char *entered = is_entry ? function_names_callee(&addition->places->names, instruction->vaddr) : NULL;

	line->parent->count = count_add(line->parent->count, count_multiply(runs, instruction->size));
	if (entered)
		line->parent->head = count_add(line->parent->head, runs);
	if (count > most) {
		line->count = count_add(line->count, count - most);
		map_put_number(&addition->seen, (uintptr_t)line, count);
	}
}

/* Those that did not run come last, as they are listed only in the contexts that the others have made. */
static void count_by_lines(struct addition *addition)
{
	const struct flow_graph *graph = addition->counts->graph;

	for (int ran = 1; ran >= 0; ran--)
		for (size_t i = 0; i < graph->instructions.count; i++)
			if ((addition->counts->runs[i] > 0) == ran)
				count_line(addition, &graph->instructions.items[i], addition->counts->runs[i]);
}

static void count_call(struct addition *addition, const struct count *branch)
{
	struct sample_places *places = addition->places;
	CLEANUP(freep) char *callee = function_names_callee(&places->names, branch->to);

	if ((!callee && !places->by_probes) || !sample_places_add_call(places, branch->from, &addition->path))
		return;

	struct sample_node *line = reach(addition, true);

	if (places->by_probes)
		add_to_probe(line, branch->count);
	if (callee)
		sample_tree_add_target(&addition->counter->tree, line, callee, branch->count);
}

void context_counter_add(struct context_counter *counter, const struct context_counts *counts)
{
	CLEANUP(addition_clear) struct addition addition = { counter, counter->places, counts };

	/* The compiler could not follow a context through a call that has no place. */
	vec_each(call, counts->calls)
		if (!sample_places_add_call(counter->places, *call, &addition.callers))
			addition.callers.count = 0;
	(counter->places->by_probes ? count_by_probes : count_by_lines)(&addition);
	vec_each(branch, counts->branches)
		count_call(&addition, branch);
}
