#include "analysis/annotate/parts.h"

#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/symbol_name.h"

void function_parts_clear(struct function_parts *parts)
{
	vec_each(graph, parts)
		flow_graph_clear(graph);
	vec_clear(parts);
}

static bool leads_into(const struct flow_graph *graph, const struct function *part)
{
	vec_each(instruction, &graph->instructions)
		if (instruction->target - part->vaddr < part->size)
			return true;
	return false;
}

static bool is_mapped_range(const struct program *program, const struct flow_graph *graph, const struct function *part)
{
	return graph->mapped && block_map_find(&program->map, part->vaddr) == graph->mapped;
}

/* Static functions of different files may share a name, and so may their parts: then the code decides. */
static const struct function *find_parent(struct program *program, const struct function_list *parents,
					  const struct function *part)
{
	if (parents->count == 1)
		return parents->items[0];
	vec_each(parent, parents) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

		if (flow_graph_build(program, *parent, &graph, NULL) >= 0 &&
		    (is_mapped_range(program, &graph, part) || leads_into(&graph, part)))
			return *parent;
	}
	return part;
}

static int add_part(struct program *program, const struct function *function, const struct profile *profile,
		    struct function_parts *parts, struct error *err)
{
	struct flow_graph graph = { 0 };

	if (flow_graph_build(program, function, &graph, err) < 0)
		return err->code;
	flow_graph_count(&graph, profile);
	vec_push(parts, graph);
	return 0;
}

int function_parts_build(struct program *program, const struct function *function, const struct profile *profile,
			 struct function_parts *parts, struct error *err)
{
	CLEANUP(function_list_clear) struct function_list parents = { 0 };
	CLEANUP(function_list_clear) struct function_list others = { 0 };
	const char *name = layout_string(program->layout, function->name);
	size_t stem = symbol_name_stem_length(name);

	vec_each(each, &program->layout->functions) {
		const char *other = layout_string(program->layout, each->name);

		if (!stem || strncmp(other, name, stem) != 0 || symbol_name_stem_length(other) != stem)
			continue;
		if (other[stem])
			vec_push(&others, each);
		else
			vec_push(&parents, each);
	}

	const struct function *parent = name[stem] ? find_parent(program, &parents, function) : function;

	if (add_part(program, parent, profile, parts, err) < 0)
		return err->code;
	for (size_t i = 0; i < others.count; i++) {
		const struct function *other = others.items[i];
		bool belongs = parents.count == 1 || is_mapped_range(program, parts->items, other) ||
			       leads_into(parts->items, other);

		if (other != parent && belongs && add_part(program, other, profile, parts, err) < 0)
			return err->code;
	}
	return 0;
}
