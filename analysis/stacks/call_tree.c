#include "analysis/stacks/call_tree.h"

#include "analysis/export/weighted_counts.h"
#include "common/base/text/text.h"

static const struct {
	const char *name, *text;
} ends[STACK_ENDS] = {
	[STACK_COMPLETE] = { "complete", "complete" },
	[STACK_NO_TABLE] = { "no_table", "unwind table not ready" },
	[STACK_NO_RULE] = { "no_rule", "no unwind rule or frame pointer" },
	[STACK_COPY_SHORT] = { "copy_short", "stack larger than its copy" },
	[STACK_TOO_DEEP] = { "too_deep", "too many frames" },
	[STACK_AS_RECORDED] = { "as_recorded", "as another tool recorded them" },
};

const char *stack_end_name(enum stack_end end)
{
	return ends[end].name;
}

const char *stack_end_text(enum stack_end end)
{
	return ends[end].text;
}

uint32_t named_stacks_frame(struct named_stacks *named, const struct named_frame *frame)
{
	CLEANUP(freep)
	char *key = named->keeps_namesakes_apart && frame->kind != BINARY_ANONYMOUS
			    ? xasprintf("%u %ju %s", frame->binary_at, (uintmax_t)frame->vaddr, frame->name)
			    : xasprintf("%zu %s%s", strlen(frame->binary), frame->binary, frame->name);
	bool is_new;
	const uint64_t position = interned_number(&named->frame_numbers, key, strlen(key), &is_new);

	if (is_new)
		vec_push(&named->frames, { text_inert(frame->name), text_inert(frame->binary), frame->kind,
					   frame->binary_at, frame->vaddr });
	return (uint32_t)position;
}

uint32_t named_stacks_file(struct named_stacks *named, const char *raw)
{
	bool is_new;
	const uint64_t position = interned_number(&named->file_numbers, raw, strlen(raw), &is_new);

	if (is_new)
		vec_push(&named->files, text_inert(raw));
	return (uint32_t)position;
}

void named_stacks_clear(struct named_stacks *named)
{
	vec_each(frame, &named->frames) {
		free(frame->name);
		free(frame->binary);
	}
	stacks_clear(&named->stacks);
	free(TAKE(named->places));
	vec_clear(&named->lines);
	vec_clear(&named->frames);
	strings_clear(&named->files);
	interned_clear(&named->frame_numbers);
	interned_clear(&named->file_numbers);
}

void call_tree_clear(struct call_tree *tree)
{
	vec_clear(tree);
	map_clear(&tree->children);
}

static uint32_t child_of(struct call_tree *tree, uint32_t parent, uint32_t frame, bool inlined)
{
	const uint64_t key = parent * (UINT64_C(1) << 32) + (frame << 1 | inlined);
	const uintptr_t known = (uintptr_t)map_get(&tree->children, key);

	if (known && tree->count)
		return (uint32_t)known - 1;
	vec_push(tree, { .parent = parent, .frame = frame, .inlined = inlined });
	map_put(&tree->children, key, (void *)tree->count); /* NOLINT(performance-no-int-to-ptr) */
	return (uint32_t)tree->count - 1;
}

static void add_self(struct call_tree *tree, uint32_t position, uint64_t count, double weight)
{
	if (position >= tree->count) /* a stack without frames */
		return;

	struct call_node *node = &tree->items[position];

	node->count = node->self_count = count_add(node->self_count, count);
	node->weight = node->self_weight += weight;
	tree->samples = count_add(tree->samples, count);
	tree->weight += weight;
}

static struct call_tree summed(struct call_tree tree)
{
	for (size_t i = tree.count; i--;) {
		const struct call_node *node = &tree.items[i];

		if (node->parent != STACK_ROOT) {
			tree.items[node->parent].count = count_add(tree.items[node->parent].count, node->count);
			tree.items[node->parent].weight += node->weight;
		}
	}
	return tree;
}

static uint32_t root_for(struct call_tree *tree, struct named_stacks *named, enum stack_end end)
{
	if (end == STACK_COMPLETE || end == STACK_AS_RECORDED)
		return STACK_ROOT;

	CLEANUP(freep) char *name = xasprintf("[incomplete: %s]", stack_end_text(end));

	const struct named_frame gap = { name, (char[]){ "" }, BINARY_UNMAPPED };

	return child_of(tree, STACK_ROOT, named_stacks_frame(named, &gap), false);
}

static void add_stacks(struct call_tree *tree, struct named_stacks *named, enum stack_end end)
{
	const struct stack_node *nodes = named->stacks.nodes.items;
	CLEANUP(freep) uint32_t *after = xcalloc(named->stacks.nodes.count + 1, sizeof(*after)); /* 1 + its call node */
	CLEANUP(call_order_clear) struct call_order path = { 0 };

	vec_each(count, &named->stacks.counts) {
		uint32_t at = count->node;

		if (count->end != end)
			continue;
		for (; at != STACK_ROOT && !after[at]; at = nodes[at].parent)
			vec_push(&path, at);

		uint32_t node = at == STACK_ROOT ? root_for(tree, named, end) : after[at] - 1;

		while (path.count) {
			const struct place place = named->places[at = path.items[--path.count]];

			for (uint32_t i = 0; i < place.depth; i++)
				node = child_of(tree, node, named->lines.items[place.first_line + i].frame, i > 0);
			after[at] = node + 1;
		}
		add_self(tree, node, count->count, count->weight);
	}
}

struct call_tree call_tree_of(struct named_stacks *named)
{
	struct call_tree tree = { 0 };

	for (enum stack_end end = 0; end < STACK_ENDS; end++)
		add_stacks(&tree, named, end);
	return summed(tree);
}

/* The innermost first. */
static void path_of(const struct call_tree *tree, const struct call_node *node, struct call_order *path)
{
	path->count = 0;
	for (uint32_t at = (uint32_t)(node - tree->items); at != STACK_ROOT; at = tree->items[at].parent)
		vec_push(path, at);
}

struct call_tree call_tree_around(const struct call_tree *tree, const bool *chosen, enum call_view view)
{
	CLEANUP(call_order_clear) struct call_order path = { 0 };
	struct call_tree part = { 0 };

	vec_each(leaf, tree) {
		size_t start = SIZE_MAX;
		uint32_t at = STACK_ROOT;

		if (!leaf->self_count)
			continue;
		path_of(tree, leaf, &path);
		for (size_t i = 0; i < path.count; i++)
			if (chosen[tree->items[path.items[i]].frame] && (view == CALLS_TO || start == SIZE_MAX))
				start = i;
		if (start == SIZE_MAX)
			continue;
		for (size_t i = view == CALLS_THROUGH ? path.count - 1 : start; i < path.count;
		     view == CALLS_TO ? i++ : i--) {
			const struct call_node *node = &tree->items[path.items[i]];

			at = child_of(&part, at, node->frame, node->inlined && at != STACK_ROOT);
		}
		add_self(&part, at, leaf->self_count, leaf->self_weight);
	}
	return summed(part);
}

static int compare_nodes(const void *left, const void *right, void *nodes)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(((struct call_node *)nodes)[b].weight, ((struct call_node *)nodes)[a].weight) ?: COMPARE(a, b);
}

struct call_order call_tree_hottest(const struct call_tree *tree, size_t paths, double min_weight)
{
	/* By 1 + position, so that STACK_ROOT is 0. */
	CLEANUP(freep) struct {
		uint32_t first_child, last_child, next;
		bool kept;
	} *links = xcalloc(tree->count + 1, sizeof(*links));
	struct call_order order = { 0 };

	for (uint32_t i = 0; i < tree->count; i++)
		if (tree->items[i].weight >= min_weight)
			vec_push(&order, i);
	if (order.count)
		qsort_r(order.items, order.count, sizeof(*order.items), compare_nodes, tree->items);
	links[0].kept = true;
	vec_each(at, &order) {
		__auto_type parent = &links[(uint32_t)(tree->items[*at].parent + 1)];

		if (!parent->kept || (parent->last_child && paths <= 1))
			continue;
		paths -= parent->last_child != 0;
		*(parent->last_child ? &links[parent->last_child].next : &parent->first_child) = *at + 1;
		parent->last_child = *at + 1;
		links[*at + 1].kept = true;
	}
	order.count = 0;
	for (uint32_t at = links[0].first_child; at;) {
		vec_push(&order, at - 1);
		if (links[at].first_child) {
			at = links[at].first_child;
			continue;
		}
		while (at && !links[at].next)
			at = tree->items[at - 1].parent + 1;
		at = links[at].next;
	}
	return order;
}

void call_tree_fold(const struct call_tree *tree, const struct named_stacks *named, struct bytes *out)
{
	CLEANUP(call_order_clear) struct call_order path = { 0 }, order = call_tree_hottest(tree, SIZE_MAX, 0);
	const double period = tree->weight / (double)tree->samples;
	double owed = 0; /* what rounding has left over goes to the next stack, so that sums stay true */

	vec_each(at, &order) {
		const struct call_node *leaf = &tree->items[*at];

		if (!leaf->self_count)
			continue;
		owed += period > 0 ? leaf->self_weight / period : (double)leaf->self_count;

		const uint64_t count = nearest_count(owed);

		owed -= (double)count;
		if (!count)
			continue;
		path_of(tree, leaf, &path);
		while (path.count) {
			const char *name = named->frames.items[tree->items[path.items[--path.count]].frame].name;
			size_t start = out->count;

			/* Rust's array types have semicolons, and the format has no escape. */
			for (bytes_append(out, name, strlen(name)); start < out->count; start++)
				if (out->items[start] == ';')
					out->items[start] = ':';
			vec_push(out, path.count ? ';' : ' ');
		}
		bytes_append_decimal(out, count, 1);
		vec_push(out, '\n');
	}
}
