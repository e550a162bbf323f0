#include "worker/stacks/report.h"

#include "store/catalog.h"

json_t *json_call_tree(const struct selection *selection, const struct named_stacks *named,
		       const struct call_tree *tree, const struct call_order *order, double whole)
{
	CLEANUP(freep) uint32_t *listed = xcalloc(tree->count + 1, sizeof(*listed));
	CLEANUP(freep) size_t *frame_ends = xcalloc(named->frames.count + 1, sizeof(*frame_ends));
	json_t *result = json_object(), *frames = json_put_array(result, "frames"),
	       *nodes = json_put_array(result, "nodes");

	vec_each(at, order) {
		const struct call_node *node = &tree->items[*at];
		const struct named_frame *frame = &named->frames.items[node->frame];

		if (!frame_ends[node->frame]) {
			json_array_append_new(frames,
					      json_pack("{so so ss so*}", "name", json_text(frame->name), "binary",
							json_text(frame->binary), "kind", binary_kind_name(frame->kind),
							"address", frame->vaddr ? json_address(frame->vaddr) : NULL));
			frame_ends[node->frame] = json_array_size(frames);
		}

		json_t *object = json_pack("{so? so sb so so so so}", "parent",
					   node->parent == STACK_ROOT ? NULL : json_count(listed[node->parent]),
					   "frame", json_count(frame_ends[node->frame] - 1), "inlined", node->inlined,
					   "samples", json_count(node->count), "self_samples",
					   json_count(node->self_count), "share", json_percent(node->weight, whole),
					   "self_share", json_percent(node->self_weight, whole));

		json_put_cpu(object, selection_cpu(selection, node->weight));
		listed[*at] = (uint32_t)json_array_size(nodes);
		json_array_append_new(nodes, object);
	}
	return result;
}

json_t *json_stack_ends(const struct stacks *stacks)
{
	uint64_t ends[STACK_ENDS] = { 0 }, total = 0;
	json_t *incomplete = json_array();

	vec_each(count, &stacks->counts) {
		ends[count->end] = count_add(ends[count->end], count->count);
		total = count_add(total, count->count);
	}
	for (enum stack_end end = STACK_COMPLETE + 1; end < STACK_ENDS; end++)
		if (ends[end])
			json_array_append_new(incomplete,
					      json_pack("{ss ss so}", "reason", stack_end_name(end), "text",
							stack_end_text(end), "samples", json_count(ends[end])));
	return json_pack("{so so so}", "samples", json_count(total), "complete", json_count(ends[STACK_COMPLETE]),
			 "others", incomplete);
}
