#include "analysis/coverage/deadcode/ignore.h"

#include <ctype.h>
#include <fnmatch.h>

#include "common/base/text/short_name.h"
#include "common/base/text/text.h"

#define MAX_GLOBS 10000
#define NO_BREAK_SPACE "\u00a0"

/* A # inside a word is part of a name, as in {lambda()#1}. Quotes and a last comma come with lists pasted from code. */
static char *strip(char *line)
{
	for (char *at = line; (at = strstr(at, NO_BREAK_SPACE));)
		memset(at, ' ', strlen(NO_BREAK_SPACE));
	line += strspn(line, " \t");

	size_t length = 0;

	while (line[length] && !(line[length] == '#' && (!length || isblank((unsigned char)line[length - 1]))))
		length++;
	while (length && isspace((unsigned char)line[length - 1]))
		length--;
	line[length] = '\0';
	if (ends_with(line, ";") || (ends_with(line, ",") && !ends_with(line, "operator,")))
		line[--length] = '\0';
	if (length < 2 || !strchr("\"'`", *line) || line[length - 1] != *line)
		return line;
	line[length - 1] = '\0';
	return line + 1;
}

static char *longest_literal(const char *glob)
{
	const char *best = glob;
	size_t best_length = 0;

	for (const char *at = glob; *at && *at != '['; at += strspn(at, "*?")) {
		size_t length = strcspn(at, "*?[");

		if (length > best_length) {
			best = at;
			best_length = length;
		}
		at += length;
	}
	return xstrndup(best, best_length);
}

static struct byte_pairs pairs_of(const char *text)
{
	struct byte_pairs pairs = { 0 };

	for (const unsigned char *at = (const unsigned char *)text; at[0] && at[1]; at++) {
		uint8_t hash = (uint8_t)(at[0] * 37 + at[1]);

		pairs.bits[hash / 64] |= UINT64_C(1) << (hash % 64);
	}
	return pairs;
}

static bool holds_literal(const char *text, const struct byte_pairs *pairs, const struct ignore_pattern *pattern)
{
	uint64_t lacking = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pairs->bits); i++)
		lacking |= pattern->pairs.bits[i] & ~pairs->bits[i];
	return !lacking && strstr(text, pattern->literal);
}

/* Paths are normalised, and a glob may match from any directory on, so steps up at its start say nothing. */
static char *glob_of(const char *text)
{
	CLEANUP(freep) char *glob = xasprintf("%s%s", text, ends_with(text, "/") ? "*" : "");
	const char *start = text_normalise_path(glob);

	while (starts_with(start, "../"))
		start += strlen("../");
	return xstrdup(start);
}

static void add_pattern(struct ignore_list *list, const char *raw, const char *file, size_t line)
{
	CLEANUP(freep) char *inert = text_inert(raw);

	if (map_get(&list->by_text, hash_text(inert)))
		return;

	struct ignore_pattern *pattern = xcalloc(1, sizeof(*pattern));
	const char *text = inert;

	*pattern = (struct ignore_pattern){ .text = TAKE(inert), .file = file, .line = line };
	map_put(&list->by_text, hash_text(text), pattern);
	vec_push(&list->patterns, pattern);
	if (starts_with(text, NAME_GAP) || ends_with(text, NAME_GAP))
		vec_push(&list->cuts, pattern);
	pattern->for_paths = strpbrk(text, "/.") && !strstr(text, NAME_GAP);
	if (pattern->for_paths || strpbrk(text, "*?[")) {
		pattern->glob = glob_of(text);
		pattern->literal = longest_literal(pattern->glob);
		pattern->pairs = pairs_of(pattern->literal);
		vec_push(&list->globs, pattern);
	}
}

int ignore_list_parse(struct ignore_list *list, char *text, const char *path, struct error *err)
{
	size_t number = 1;

	for (char *line = text, *next; *line; line = next, number++) {
		char *end = line + strcspn(line, "\r\n");

		next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
		*end = '\0';
		line = strip(line);
		if (*line)
			add_pattern(list, line, path, number);
		if (list->globs.count + list->cuts.count > MAX_GLOBS)
			return error_set(err, -E2BIG, "%s:%zu: more than %d globs and paths; use fewer, wider ones",
					 path, number, MAX_GLOBS);
	}
	return 0;
}

void ignore_list_clear(struct ignore_list *list)
{
	vec_each(pattern, &list->patterns) {
		free((*pattern)->text);
		free((*pattern)->glob);
		free((*pattern)->literal);
		free(*pattern);
	}
	vec_clear(&list->patterns);
	vec_clear(&list->globs);
	vec_clear(&list->cuts);
	map_clear(&list->by_text);
}

/* A name that was pasted from a report fits, whatever stars and brackets it has. */
static bool match_whole(struct ignore_list *list, const char *name)
{
	struct ignore_pattern *exact = map_get(&list->by_text, hash_text(name));
	struct byte_pairs pairs = pairs_of(name);
	bool found = exact != NULL;

	if (exact)
		exact->used = true;
	vec_each(glob, &list->globs) {
		struct ignore_pattern *pattern = *glob;

		if (holds_literal(name, &pairs, pattern) && fnmatch(pattern->glob, name, FNM_NOESCAPE) == 0)
			found = pattern->used = true;
	}
	return found;
}

/* Where the last parenthesis opens, or 0. */
static size_t parameters_at(const char *name)
{
	const char *close = strrchr(name, ')');
	size_t depth = 0;

	for (size_t i = close ? (size_t)(close - name) : 0; i > 0; i--) {
		depth += name[i] == ')';
		if (name[i] == '(' && !--depth)
			return i;
	}
	return 0;
}

/* Only whole forms count. Globs go by the full name, so that they do not depend on how it is shortened. */
static bool match_shortened(struct ignore_list *list, const char *name)
{
	CLEANUP(strings_clear) struct strings forms = list->patterns.count ? name_forms(name) : (struct strings){ 0 };
	bool found = false;

	vec_each(form, &forms) {
		struct ignore_pattern *exact = map_get(&list->by_text, hash_text(*form));

		if (exact)
			found = exact->used = true;
		vec_each(cut, &list->cuts)
			if (name_form_fits(*form, (*cut)->text))
				found = (*cut)->used = true;
	}
	return found;
}

static bool match_name(struct ignore_list *list, const char *name)
{
	size_t length = parameters_at(name);
	CLEANUP(freep) char *bare = length ? xstrndup(name, length) : NULL;
	bool found = *name && match_whole(list, name);

	found |= match_shortened(list, name);
	return (bare && match_whole(list, bare)) || found;
}

/* The whole path, or what follows any of its slashes: people do not know where the binary was built. */
static bool match_path(struct ignore_list *list, const char *path)
{
	struct byte_pairs pairs = pairs_of(path);
	bool found = false;

	vec_each(glob, &list->globs) {
		struct ignore_pattern *pattern = *glob;

		if (!pattern->for_paths || !holds_literal(path, &pairs, pattern))
			continue;
		for (const char *at = path; *at; at++)
			if ((at == path || at[-1] == '/') &&
			    (streq(pattern->glob, at) || fnmatch(pattern->glob, at, FNM_NOESCAPE) == 0))
				found = pattern->used = true;
	}
	return found;
}

bool ignore_list_matches(struct ignore_list *list, const struct strings *names, const char *file)
{
	CLEANUP(freep) char *path = text_inert(file);
	bool found = match_path(list, path);

	vec_each(name, names) {
		if (name > names->items && streq(*name, name[-1]))
			continue;

		CLEANUP(freep) char *inert = text_inert(*name);

		found |= match_name(list, inert);
	}
	return found;
}
