#include "analysis/export/llvm/tree.h"

#include <inttypes.h>

#include "common/base/text/text.h"

struct visit {
	const struct sample_node *node;
	int depth;
	bool is_end; /* all that is in the function has been visited */
};

DEFINE_VEC(visits, struct visit)

void sample_tree_clear(struct sample_tree *tree)
{
	map_each(slot, &tree->nodes) {
		struct sample_node *node = slot->value;

		vec_clear(&node->children);
		free(node->name);
		free(node);
	}
	map_clear(&tree->nodes);
	vec_clear(&tree->root.children);
}

void sample_path_cut(struct sample_path *path)
{
	for (size_t kept = path->count; kept-- > 1;) {
		if (path->items[kept - 1].checksum && !path->items[kept - 1].place.offset) {
			vec_drop_first(path, kept);
			return;
		}
	}
}

struct sample_node *sample_tree_child(struct sample_tree *tree, struct sample_node *parent, enum sample_kind kind,
				      struct sample_place place, const char *name)
{
	uint64_t key = hash_word(hash_word((uintptr_t)parent) + sample_place_order(place)) ^ hash_text(name);
	struct sample_node *node;

	/* Nothing is ever removed, so a node whose key is taken can have the next one. */
	for (; (node = map_get(&tree->nodes, key)); key++)
		if (node->parent == parent && node->kind == kind &&
		    sample_place_order(node->place) == sample_place_order(place) && streq(node->name, name))
			return node;
	node = xcalloc(1, sizeof(*node));
	*node = (struct sample_node){ .kind = kind, .place = place, .name = xstrdup(name), .parent = parent };
	map_put(&tree->nodes, key, node);
	vec_push(&parent->children, node);
	return node;
}

void sample_tree_add_target(struct sample_tree *tree, struct sample_node *line, const char *callee, uint64_t count)
{
	struct sample_node *target = sample_tree_child(tree, line, SAMPLE_TARGET, (struct sample_place){ 0 }, callee);

	target->count = count_add(target->count, count);
}

static int compare_nodes(const void *left, const void *right)
{
	const struct sample_node *a = *(struct sample_node *const *)left, *b = *(struct sample_node *const *)right;
	const int order =
		COMPARE(a->kind, b->kind) ?: COMPARE(sample_place_order(a->place), sample_place_order(b->place));

	return order ?: COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

void sample_tree_settle(struct sample_tree *tree)
{
	map_each(slot, &tree->nodes) {
		struct sample_node *node = slot->value;
		uint64_t calls = 0;

		vec_sort(&node->children, compare_nodes);
		if (node->kind != SAMPLE_LINE || node->parent->parent != &tree->root ||
		    (node->parent->is_context && node->parent->checksum))
			continue;
		vec_each(target, &node->children)
			calls = count_add(calls, (*target)->count);
		node->count = MAX(node->count, calls);
	}
	vec_sort(&tree->root.children, compare_nodes);
}

/* The last first, so that they come off the stack in order. */
static void push_children(struct visits *stack, const struct sample_node *node, int depth)
{
	for (size_t i = node->children.count; i--;)
		vec_push(stack, { node->children.items[i], depth });
}

struct sample_body sample_node_body(const struct sample_node *function)
{
	CLEANUP(visits_clear) struct visits stack = { 0 };
	struct sample_body body = { 0 };

	push_children(&stack, function, 0);
	while (stack.count) {
		const struct sample_node *node = stack.items[--stack.count].node;

		if (node->kind == SAMPLE_FUNCTION) {
			push_children(&stack, node, 0);
			continue;
		}
		body.count += (double)node->count;
		body.lines++;
	}
	return body;
}

/* By its first character, a name could pass for an indent, a count, a comment, metadata or a calling context. */
static void write_name(struct export *export, const struct sample_node *node)
{
	CLEANUP(freep) char *name = text_inert(node->name);

	if (node->is_context)
		export_printf(export, "[%s]:%" PRIu64, node->name, node->count);
	else if (*name && strchr(" 0123456789#![", *name))
		export_printf(export, "\\x%02x%s:%" PRIu64, (unsigned)*name, name + 1, node->count);
	else
		export_printf(export, "%s:%" PRIu64, name, node->count);
}

static void write_node(struct export *export, const struct sample_node *node, int depth)
{
	if (!depth) {
		write_name(export, node);
		export_printf(export, ":%" PRIu64, node->head);
		return;
	}
	export_printf(export, "%*s%u", depth, "", node->place.offset);
	if (node->place.discriminator)
		export_printf(export, ".%u", node->place.discriminator);
	export_printf(export, ": ");
	if (node->kind == SAMPLE_FUNCTION) {
		write_name(export, node);
		return;
	}
	export_printf(export, "%" PRIu64, node->count);
	vec_each(target, &node->children) {
		export_printf(export, " ");
		write_name(export, *target);
	}
}

static void write_metadata(struct export *export, const struct sample_node *function, int depth)
{
	if (function->checksum)
		export_printf(export, "%*s!CFGChecksum: %" PRIu64 "\n", depth, "", function->checksum);
	if (function->was_inlined)
		export_printf(export, "%*s!Attributes: 1\n", depth, "");
}

void sample_tree_write(const struct sample_tree *tree, struct export *export)
{
	CLEANUP(visits_clear) struct visits stack = { 0 };

	push_children(&stack, &tree->root, 0);
	while (stack.count) {
		const struct visit visit = stack.items[--stack.count];

		if (visit.is_end) {
			write_metadata(export, visit.node, visit.depth + 1);
			continue;
		}
		write_node(export, visit.node, visit.depth);
		export_printf(export, "\n");
		if (visit.node->kind == SAMPLE_FUNCTION) {
			vec_push(&stack, { visit.node, visit.depth, true });
			push_children(&stack, visit.node, visit.depth + 1);
		}
	}
}
