#include "client/render/function_names.h"

#include "common/base/map.h"
#include "common/base/text/short_name.h"
#include "common/base/text/text.h"

DEFINE_VEC(name_values, json_t *)

/* The groups of a dead-code report are named after folders and files. */
static void gather(json_t *value, struct name_values *names)
{
	const char *key;
	json_t *member;

	json_each(item, value)
		gather(item, names);
	json_object_foreach(value, key, member) {
		json_each(item, member)
			if (json_is_string(item) && streq(key, "functions"))
				vec_push(names, item);
		if (json_is_string(member) && (streq(key, "name") || streq(key, "function")))
			vec_push(names, member);
		else if (!streq(key, "groups") && !streq(key, "sections"))
			gather(member, names);
	}
}

static char several[] = "";

/* `owners` maps a form to the one name that has it, or to `several`. */
static void claim(struct map *owners, const char *form, const char *name)
{
	const char *owner = map_get(owners, hash_text(form));

	map_put(owners, hash_text(form), !owner || streq(owner, name) ? (void *)name : several);
}

static bool is_shared(const struct map *owners, const char *form)
{
	return map_get(owners, hash_text(form)) == several;
}

void function_names_shorten(json_t *result)
{
	CLEANUP(name_values_clear) struct name_values names = { 0 };
	CLEANUP(strings_clear) struct strings chosen = { 0 };
	CLEANUP(map_clear) struct map owners = { 0 };

	gather(result, &names);
	vec_each(name, &names) {
		for (unsigned level = 0; level < NAME_LEVELS; level++) {
			CLEANUP(freep) char *form = name_shortened(json_string_value(*name), level);

			claim(&owners, form, json_string_value(*name));
		}
	}
	vec_each(name, &names) {
		char *form = name_shortened(json_string_value(*name), 0);

		for (unsigned level = 1; level < NAME_LEVELS && is_shared(&owners, form); level++) {
			free(form);
			form = name_shortened(json_string_value(*name), level);
		}
		vec_push(&chosen, form);
	}
	for (size_t i = 0; i < names.count; i++)
		json_string_set(names.items[i], chosen.items[i]);
}

/* In C, a dot begins what the compiler has added to the name of a copy. */
static bool has_scope(const char *name)
{
	static const char *const suffixes[] = { ".cold", ".part.", ".isra.", ".constprop.", ".llvm.", ".lto_priv." };
	const char *dot = strchr(name, '.');

	if (strstr(name, "::"))
		return true;
	for (size_t i = 0; dot && i < ARRAY_SIZE(suffixes); i++)
		if (starts_with(dot, suffixes[i]))
			return false;
	return dot;
}

/* A name without a scope is best known by its start. */
char *function_name_fit(const char *name, size_t width)
{
	CLEANUP(freep) char *trimmed = xstrdup(name);
	char *cut = NULL;
	size_t size;

	for (enum name_trim trim = NAME_UNTRIMMED + 1; trim < NAME_TRIMS && terminal_width(trimmed) > width; trim++) {
		free(trimmed);
		trimmed = name_trimmed(name, trim);
	}

	FILE *out = text_stream_open(&cut, &size);

	terminal_print_cut(out, trimmed, width, has_scope(trimmed));
	text_stream_close(out);
	return cut;
}

void function_names_fit(struct strings *cells, size_t first, size_t stride, size_t width)
{
	CLEANUP(strings_clear) struct strings fitted = { 0 };
	CLEANUP(map_clear) struct map owners = { 0 };

	for (size_t i = first; i < cells->count; i += stride) {
		vec_push(&fitted, function_name_fit(cells->items[i], width));
		claim(&owners, *vec_last(&fitted), cells->items[i]);
	}
	for (size_t i = 0; i < fitted.count; i++) {
		char **cell = &cells->items[first + i * stride], *whole = *cell;

		if (!is_shared(&owners, fitted.items[i])) {
			*cell = fitted.items[i];
			fitted.items[i] = whole;
		}
	}
}
