#include "analysis/coverage/deadcode/groups.h"

#include "analysis/coverage/deadcode/sources.h"
#include "common/base/text/text.h"

/* Adds a function to the part of that name, which `parts` finds, and returns the part. */
static struct group *add_to_part(struct map *parts, struct group *parent, const char *name, bool is_namespace,
				 uint32_t position, uint64_t size)
{
	uint64_t key = hash_text(name) + hash_word((uintptr_t)parent + is_namespace);
	struct group *part = map_get(parts, key);

	if (!part) {
		part = xcalloc(1, sizeof(*part));
		*part = (struct group){ text_inert(name), is_namespace, .first = position };
		map_put(parts, key, part);
		vec_push(&parent->parts, part);
	}
	code_size_add(&part->size, size);
	return part;
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;

	return COMPARE(b->size.bytes, a->size.bytes) ?: strcmp(a->name, b->name) ?: a->is_namespace - b->is_namespace;
}

struct group deadcode_groups(const struct deadcode_report *report, const struct findings *dead)
{
	CLEANUP(map_clear) struct map parts = { 0 };
	struct group root = { 0 };

	for (uint32_t i = 0; i < dead->count; i++) {
		const struct verdict *verdict = finding_verdict(report, &dead->items[i]);
		const char *path = verdict_file(report->coverage, verdict);
		CLEANUP(freep) char *function = *path ? NULL : verdict_name(report->coverage, verdict);
		CLEANUP(freep)
		char *name = function ? deadcode_namespace(function) : xstrndup(path, text_basename(path) - path);
		struct group *group = add_to_part(&parts, &root, name, !*path, i, verdict->size);
		struct group *file = add_to_part(&parts, group, path, false, i, verdict->size);

		vec_push(&file->members, i);
	}
	vec_sort(&root.parts, compare_groups);
	vec_each(group, &root.parts)
		vec_sort(&(*group)->parts, compare_groups);
	return root;
}

void group_clear(struct group *group)
{
	vec_each(part, &group->parts) {
		group_clear(*part);
		free(*part);
	}
	vec_clear(&group->parts);
	vec_clear(&group->members);
	free(TAKE(group->name));
}
