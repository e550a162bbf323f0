/* From the tree of contexts to the list that clang reads. */
#include "analysis/binary/sorted.h"
#include "analysis/export/llvm/contexts/counter.h"
#include "common/base/text/text.h"

/* Clang calls a count hot if it and the larger ones make up this much of the profile. */
#define HOT_PERCENT 99

DEFINE_VEC(sample_nodes, struct sample_node *)

static const struct sample_node *first_line(const struct sample_node *context)
{
	const struct sample_node *first = NULL;

	vec_each(child, &context->children)
		if ((*child)->kind == SAMPLE_LINE &&
		    (!first || sample_place_order((*child)->place) < sample_place_order(first->place)))
			first = *child;
	return first;
}

/* Callers come before their callees. */
static struct sample_nodes list_contexts(struct sample_tree *tree)
{
	struct sample_nodes all = { 0 };

	vec_each(child, &tree->root.children)
		vec_push(&all, *child);
	for (size_t i = 0; i < all.count; i++) {
		const struct sample_node *context = all.items[i];

		vec_each(child, &context->children)
			if ((*child)->kind == SAMPLE_FUNCTION)
				vec_push(&all, *child);
	}
	return all;
}

/* Lines do not say how often an inlined function was entered, so its first one stands for that, as it does in clang. */
static void infer_inlined_calls(struct sample_tree *tree, const struct sample_nodes *all)
{
	for (size_t i = all->count; i--;) {
		struct sample_node *callee = all->items[i];
		const struct sample_node *first = first_line(callee);

		if (!callee->was_inlined || callee->head || !first || !first->count || callee->parent == &tree->root)
			continue;

		struct sample_node *line = sample_tree_child(tree, callee->parent, SAMPLE_LINE, callee->place, "");

		callee->head = first->count;
		line->count = MAX(line->count, callee->head);
		sample_tree_add_target(tree, line, callee->name, callee->head);
	}
}

static struct sample_node *merge(struct sample_tree *into, const char *name, const struct sample_node *context)
{
	struct sample_node *sum =
		sample_tree_child(into, &into->root, SAMPLE_FUNCTION, (struct sample_place){ 0 }, name);

	sum->count = count_add(sum->count, context->count);
	sum->head = count_add(sum->head, context->head);
	sum->checksum = context->checksum;
	sum->function = sum->function ?: context->function;
	vec_each(child, &context->children) {
		if ((*child)->kind != SAMPLE_LINE)
			continue;

		struct sample_node *line = sample_tree_child(into, sum, SAMPLE_LINE, (*child)->place, "");

		line->count = count_add(line->count, (*child)->count);
		vec_each(target, &(*child)->children)
			sample_tree_add_target(into, line, (*target)->name, (*target)->count);
	}
	return sum;
}

/* The least count that is hot once all contexts of each function are merged. */
static uint64_t hot_threshold(const struct sample_nodes *all)
{
	CLEANUP(sample_tree_clear) struct sample_tree merged = { 0 };
	CLEANUP(addresses_clear) struct addresses counts = { 0 };
	unsigned __int128 total = 0, sum = 0;
	uint64_t least = 0;

	vec_each(context, all)
		merge(&merged, (*context)->name, *context);
	vec_each(function, &merged.root.children)
		vec_each(line, &(*function)->children) {
			vec_push(&counts, (*line)->count);
			total += (*line)->count;
		}
	vec_sort(&counts, address_compare);
	for (size_t i = counts.count; i-- && sum < total * HOT_PERCENT / 100;)
		sum += least = counts.items[i];
	return least;
}

/* A space or a colon in a name could pass for the start of a place or of another frame. */
static void append_name(char **text, const char *name)
{
	CLEANUP(freep) char *inert = text_inert(name);

	for (const char *rest = inert; *rest;) {
		const size_t plain = strcspn(rest, " :");

		text_append(text, "%.*s", (int)plain, rest);
		rest += plain;
		if (*rest)
			text_append(text, "\\x%02x", (unsigned)*rest++);
	}
}

static void append_context(char **text, const struct sample_node *context, bool with_callers)
{
	if (with_callers && context->parent->parent) {
		append_context(text, context->parent, true);
		text_append(text, context->place.discriminator ? ":%u.%u" : ":%u", context->place.offset,
			    context->place.discriminator);
		text_append(text, " @ ");
	}
	append_name(text, context->name);
}

/* Most probes have 0 in most contexts, so they are added only once the cold contexts are merged. */
static void list_probes(const struct context_counter *counter, const struct map *listed_as, struct sample_tree *tree)
{
	const struct pseudo_probes *probes = &counter->places->probes;
	CLEANUP(map_clear) struct map done = { 0 };

	vec_each(ran, &counter->ran) {
		const struct probe_body *body = &probes->bodies.items[ran->body];
		struct sample_node *listed = map_get(listed_as, (uintptr_t)ran->context);

		if (!listed || map_put(&done, hash_word((uintptr_t)listed) + ran->body, listed) == listed)
			continue;
		for (uint32_t i = 0; i < body->probe_count; i++) {
			const struct pseudo_probe *probe = &probes->probes.items[body->first_probe + i];

			sample_tree_child(tree, listed, SAMPLE_LINE,
					  (struct sample_place){ probe->index, probe->discriminator }, "");
		}
	}
}

void context_counter_finish(struct context_counter *counter, uint64_t records, struct sample_tree *ret)
{
	CLEANUP(sample_nodes_clear) struct sample_nodes all = list_contexts(&counter->tree);
	CLEANUP(map_clear) struct map listed_as = { 0 };
	double total = 0;

	if (!counter->places->by_probes)
		infer_inlined_calls(&counter->tree, &all);

	const uint64_t threshold = hot_threshold(&all);
	vec_each(context, &all) {
		const bool is_hot = (*context)->count >= threshold;
		CLEANUP(freep) char *name = NULL;

		if (!first_line(*context) || sample_name_is_ambiguous((*context)->name))
			continue;
		append_context(&name, *context, is_hot);

		struct sample_node *listed = merge(ret, name, *context);
		map_put(&listed_as, (uintptr_t)*context, listed);
		listed->is_context = true;
		listed->was_inlined |= is_hot && (*context)->was_inlined;
		total += (double)(*context)->count;
	}
	list_probes(counter, &listed_as, ret);
	vec_each(listed, &ret->root.children)
		(*listed)->records = (uint64_t)((double)records * (double)(*listed)->count / MAX(total, 1));
}
