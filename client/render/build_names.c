#include "client/render/build_names.h"

#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

/* Looking for namesakes is quadratic, so a longer list has the label in every row. */
#define MAX_COMPARED 1000

char *build_label(const json_t *binary)
{
	const char *label = json_get_text(binary, "build");

	return *label ? xstrdup(label) : xasprintf("%.12s", json_get_text(binary, "build_id"));
}

static char *with_label(const char *name, const json_t *binary)
{
	CLEANUP(freep) char *label = build_label(binary);

	return *label ? xasprintf("%s (%s)", name, label) : xstrdup(name);
}

char *build_title(const json_t *binary)
{
	return with_label(json_get_text(binary, "path"), binary);
}

char *build_short_name(const json_t *all, const json_t *one, const char *key)
{
	const char *name = text_basename(json_get_text(one, key));

	if (json_array_size(all) > MAX_COMPARED)
		return with_label(name, one);
	json_each(other, all)
		if (streq(text_basename(json_get_text(other, key)), name) &&
		    !streq(json_get_text(other, "build"), json_get_text(one, "build")))
			return with_label(name, one);
	return xstrdup(name);
}
