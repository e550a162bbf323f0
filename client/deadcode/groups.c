#include "client/deadcode/groups.h"

#include "common/base/text/text.h"
#include "common/base/vec.h"

DEFINE_VEC(groups, json_t *)

void deadcode_count(json_t *amount, const json_t *function)
{
	json_put(amount, "functions", json_count(json_get_count(amount, "functions") + 1));
	json_put(amount, "bytes",
		 json_count(count_add(json_get_count(amount, "bytes"), json_get_count(function, "size"))));
}

static int compare_groups(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	int order = COMPARE(json_get_count(b, "bytes"), json_get_count(a, "bytes"));

	order = order ? order : strcmp(json_get_text(a, "name"), json_get_text(b, "name"));
	return order ? order : strcmp(json_get_text(a, "kind"), json_get_text(b, "kind"));
}

static json_t *ranked_values(json_t *object)
{
	CLEANUP(groups_clear) struct groups groups = { 0 };
	json_t *list = json_array();

	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		vec_push(&groups, json_object_iter_value(at));
	vec_sort(&groups, compare_groups);
	vec_each(group, &groups)
		json_array_append(list, *group);
	return list;
}

static void add_function(json_t *groups, const json_t *function, size_t position)
{
	const char *path = json_get_text(function, "file"), *kind = *path ? "directory" : "namespace";
	CLEANUP(freep)
	char *name = *path ? xstrndup(path, text_basename(path) - path) : xstrdup(json_get_text(function, "namespace"));
	CLEANUP(freep) char *key = xasprintf("%c%s", *kind, name);

	if (!json_object_get(groups, key))
		json_put(groups, key, json_pack("{sssos{}}", "kind", kind, "name", json_text(name), "files"));

	json_t *group = json_object_get(groups, key), *files = json_object_get(group, "files");

	if (!json_object_get(files, path))
		json_put(files, path, json_pack("{sos[]}", "name", json_text(path), "members"));

	json_t *file = json_object_get(files, path);

	deadcode_count(group, function);
	deadcode_count(file, function);
	json_array_append_new(json_object_get(file, "members"), json_count(position));
}

json_t *deadcode_groups(const json_t *functions)
{
	json_auto_t *groups = json_object();
	json_t *item;
	size_t i;

	json_array_foreach(functions, i, item)
		add_function(groups, item, i);

	json_t *ranked = ranked_values(groups);

	json_array_foreach(ranked, i, item)
		json_put(item, "files", ranked_values(json_object_get(item, "files")));
	return ranked;
}
