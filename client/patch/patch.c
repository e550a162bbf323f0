#include "client/patch/patch.h"

#include <ctype.h>
#include <inttypes.h>

#include "client/patch/diff.h"
#include "client/patch/plan.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

#define CUTS_TO_SUGGEST 3

struct patch {
	struct tree tree;
	struct items items;
	struct mentions sites;
	json_t *cuts;	   /* by cut_key(), those to remove */
	json_t *sources;   /* paths below the root, by those of the build */
	json_t *left_out;  /* reasons by "file:line: name" */
	struct map judged; /* the files in which something is wanted */
};

static void patch_clear(struct patch *patch)
{
	items_clear(&patch->items);
	tree_clear(&patch->tree);
	mentions_clear(&patch->sites);
	json_decref(patch->cuts);
	json_decref(patch->sources);
	json_decref(patch->left_out);
	map_clear(&patch->judged);
}

/* An id holds within its binary. */
static char *cut_key(const json_t *binary, const char *id)
{
	return xasprintf("%p %s", (const void *)binary, id);
}

static void choose_cut(struct patch *patch, const json_t *binary, const char *id)
{
	json_each(cut, json_object_get(binary, "cuts")) {
		if (!streq(json_get_text(cut, id ? "id" : "kind"), id ?: "unreferenced"))
			continue;

		CLEANUP(freep) char *key = cut_key(binary, json_get_text(cut, "id"));

		if (json_object_get(patch->cuts, key))
			continue;
		json_object_set(patch->cuts, key, cut);
		json_each(needed, json_object_get(cut, "needs"))
			if (id && json_is_string(needed))
				choose_cut(patch, binary, json_string_value(needed));
	}
}

/* An id comes from the names of functions, which unrelated programs can have in common. */
static bool is_ambiguous(const json_t *report, const char *id)
{
	const char *seen = NULL;

	json_each(binary, json_object_get(report, "binaries")) {
		const char *first = NULL;

		json_each(function, json_object_get(binary, "functions")) {
			const char *file =
				json_get_text(json_object_get(binary, "sources"), json_get_text(function, "file"));

			if (streq(json_get_text(function, "cut"), id) && (!first || strcmp(file, first) < 0))
				first = file;
		}
		if (first && seen && !streq(first, seen))
			return true;
		seen = first ?: seen;
	}
	return false;
}

static int choose_cuts(struct patch *patch, const json_t *report, const char *id, struct error *err)
{
	const char *problem = json_get_text(report, "unmatched");
	bool any = false;

	json_each(binary, json_object_get(report, "binaries")) {
		const json_t *evidence = json_object_get(binary, "evidence");
		const char *lack = streq(json_get_text(evidence, "status"), "sufficient")
					   ? json_get_text(binary, "cuts_problem")
					   : json_get_text(evidence, "message");

		any |= !*lack;
		problem = *lack ? lack : problem;
		choose_cut(patch, binary, id);
		json_object_update(patch->sources, json_object_get(binary, "sources"));
	}
	if (!any)
		return error_set(err, -ENODATA, "there is no evidence for a patch: %s", problem);
	if (id && is_ambiguous(report, id))
		return error_set(err, -EUSAGE, "cut %s is different code in several programs; choose one with --binary",
				 id);
	if (id && !json_object_size(patch->cuts))
		return error_set(err, -ENOENT,
				 "there is no cut %s; `profctl deadcode` with the same options lists them", id);
	return 0;
}

/* The word by which the source names a demangled function or object. Length 0 for an operator, a lambda and the like.
 */
static const char *plain_name(const char *name, size_t *length)
{
	const char *start = name, *at = name;
	int depth = 0;

	*length = 0;
	if (strstr(name, "operator") && strchr(name, '('))
		return name;
	if (strstr(name, "{lambda") || starts_with(name, "_GLOBAL__") || starts_with(name, "__cxx_") ||
	    starts_with(name, "__static_init") || starts_with(name, "__tcf_"))
		return name;
	while (*at && *at != '.') {
		size_t span = 0;

		while (isalnum((uint8_t)at[span]) || at[span] == '_' || at[span] == '$' || at[span] & 0x80)
			span++;
		if (span && !depth &&
		    (at == name || at[-1] == ':' || at[-1] == '~' || !memchr(name, ')', (size_t)(at - name)))) {
			start = at;
			*length = span;
		}
		depth += !!strchr("(<[", *at) - !!strchr(")>]", *at);
		at += span ?: 1;
	}
	return start;
}

static struct word *word_of(const struct patch *patch, const char *name)
{
	size_t length;
	const char *start = plain_name(name, &length);

	return length ? tree_word(&patch->tree, start, length) : NULL;
}

static const char *name_of(const json_t *function)
{
	return json_get_text(function, json_object_get(function, "name") ? "name" : "source_name");
}

static struct tree_file *file_of(const struct patch *patch, const json_t *place)
{
	return tree_find(&patch->tree, json_get_text(patch->sources, json_get_text(place, "file")));
}

/* Whether the word is that of the function, or a part of its mangled name. */
static bool is_name_of(const struct patch *patch, const struct word *word, const json_t *function)
{
	CLEANUP(freep) char *mangled = xasprintf("%zu%s", strlen(word->text), word->text);
	const char *name = name_of(function);

	return starts_with(name, "_Z") ? strstr(name, mangled) != NULL : word == word_of(patch, name);
}

static struct item *definition_of(const struct patch *patch, const json_t *function)
{
	const struct tree_file *file = file_of(patch, function);
	const uint64_t line = json_get_count(function, "line");

	if (!file || line > tree_last_line(file))
		return NULL;
	tokens_each(token, file, line, line) if (token->names && item_is_definition(token->names) &&
						 is_name_of(patch, token->word, function)) return token->names;
	return NULL;
}

/* A function that ctags did not find, as when a macro writes it, must still not lose its last user. */
static struct item *add_unparsed(struct patch *patch, const json_t *function)
{
	struct tree_file *file = file_of(patch, function);
	const uint64_t line = json_get_count(function, "line");

	if (!file || line > tree_last_line(file))
		return NULL;
	tokens_each(token, file, line,
		    line) if (token->word && !token->names &&
			      token->word == word_of(patch, name_of(function))) return items_add_unparsed(&patch->items,
													  file, token);
	return NULL;
}

static void leave_out(struct patch *patch, const char *path, uint64_t line, const char *name, const char *reason)
{
	CLEANUP(freep) char *key = xasprintf("%s:%" PRIu64 ": %s", *path ? path : "?", line, name);

	json_put(patch->left_out, key, json_text(reason));
}

static void want(struct patch *patch, const json_t *function)
{
	struct tree_file *file = file_of(patch, function);
	struct item *item = definition_of(patch, function);

	if (file)
		map_put(&patch->judged, (uintptr_t)file, file);
	if (item)
		item->is_wanted = true;
	else
		leave_out(patch, file ? file->path : json_get_text(function, "file"), json_get_count(function, "line"),
			  name_of(function),
			  file ? "ctags finds no plain definition of it there"
			       : "it is in no C or C++ file below the root");
}

static void mark_holder(struct item *holder)
{
	holder->has_site = true;
	for (uint32_t line = holder->first_line; line <= holder->last_line; line++)
		holder->file->lines.items[line].flags |= LINE_SITE;
}

static void mark_site(struct patch *patch, const json_t *site)
{
	struct tree_file *file = file_of(patch, site);
	const uint64_t line = json_get_count(site, "line");

	if (!file || !line || line > tree_last_line(file) || streq(json_get_text(site, "kind"), "export"))
		return;
	file->lines.items[line].flags |= LINE_SITE;
	vec_each(item, &patch->items)
		if ((*item)->file == file && (*item)->first_line <= line && line <= (*item)->last_line &&
		    !(*item)->is_wanted)
			mark_holder(*item);
}

/* Whether this token on the function's line accounts for its being there. */
static bool accounts_for(const struct token *token, const struct word *name)
{
	if (!token->word || token->word == name)
		return token->word;
	/* Identical functions are folded into one, which may have the name of one and the line of another. */
	for (size_t i = 0; name && i < name->items.count; i++)
		if (name->items.items[i]->kind == ITEM_FUNCTION)
			return (token->names && token->names->kind == ITEM_FUNCTION) || token->word->defines;
	return token->word->defines || isupper((uint8_t)token->sign);
}

/* For a mangled name, any code on its line will do. */
static int check_function(struct patch *patch, const json_t *function, struct error *err)
{
	struct tree_file *file = file_of(patch, function);
	const uint64_t line = json_get_count(function, "line");
	const struct item *item = definition_of(patch, function);
	const char *name = name_of(function);
	size_t length;
	bool found = false;

	plain_name(name, &length);
	if (!file || !line || !length)
		return 0;
	if (line <= tree_last_line(file)) {
		file->lines.items[file->lines.items[line].branch].compiled = true;
		tokens_each(token, file, line, line) found |=
			starts_with(name, "_Z") || accounts_for(token, word_of(patch, name));
	}
	if (!map_get(&patch->judged, (uintptr_t)file) ||
	    (found && (!item || item->obstacle || json_get_count(function, "last_line") <= item->last_line)))
		return 0;
	return error_set(err, -ESTALE,
			 "%s is not the text that was compiled, which had %s at line %" PRIu64
			 "; check out the revision of this build",
			 file->path, name, line);
}

static char *site_key(const json_t *site)
{
	return xasprintf("%s:%" PRIu64, json_get_text(site, "file"), json_get_count(site, "line"));
}

/* The set of the keys of the cuts that have a site which the patch leaves alone. */
static json_t *find_reached_cuts(const struct patch *patch, const json_t *report)
{
	json_auto_t *going = json_object();
	json_t *reached = json_object(), *chosen;
	const char *id;

	json_object_foreach(patch->cuts, id, chosen)
		json_each(site, json_object_get(chosen, "sites")) {
			CLEANUP(freep) char *place = site_key(site);

			json_put(going, place, json_true());
		}
	json_each(binary, json_object_get(report, "binaries"))
		json_each(cut, json_object_get(binary, "cuts"))
			json_each(site, json_object_get(cut, "sites")) {
				CLEANUP(freep) char *place = site_key(site);
				CLEANUP(freep) char *key = cut_key(binary, json_get_text(cut, "id"));

				if (!json_object_get(going, place))
					json_put(reached, key, json_true());
			}
	return reached;
}

static int match_report(struct patch *patch, const json_t *report, struct error *err)
{
	json_auto_t *reached = find_reached_cuts(patch, report);
	const char *id;
	json_t *cut;

	json_each(binary, json_object_get(report, "binaries"))
		json_each(function, json_object_get(binary, "functions")) {
			CLEANUP(freep) char *key = cut_key(binary, json_get_text(function, "cut"));
			struct item *item = definition_of(patch, function) ?: add_unparsed(patch, function);

			if (item && json_object_get(reached, key))
				item->is_reached = true;
			if (json_object_get(patch->cuts, key) && !json_get_bool(function, "shared_source"))
				want(patch, function);
			else if (item && json_get_bool(function, "shared_source"))
				item->is_pinned = true;
		}
	json_object_foreach(patch->cuts, id, cut) {
		json_each(function, json_object_get(cut, "inlined"))
			want(patch, function);
		json_each(object, json_object_get(cut, "objects"))
			if (definition_of(patch, object))
				want(patch, object);
	}
	json_object_foreach(patch->cuts, id, cut)
		json_each(site, json_object_get(cut, "sites"))
			mark_site(patch, site);
	json_each(binary, json_object_get(report, "binaries")) {
		json_each(function, json_object_get(binary, "functions"))
			if (check_function(patch, function, err) < 0)
				return err->code;
		json_each(function, json_object_get(binary, "others")) {
			struct item *item = definition_of(patch, function) ?: add_unparsed(patch, function);
			const char *state = json_get_text(function, "state");

			if (check_function(patch, function, err) < 0)
				return err->code;
			if (!item)
				continue;
			item->ran |= streq(state, "executed");
			item->is_pinned |=
				item->ran || streq(state, "never-entered") || json_object_get(function, "elsewhere");
		}
	}
	return 0;
}

static int compare_mentions(const void *left, const void *right)
{
	const struct mention *a = left, *b = right;

	return strcmp(a->file->path, b->file->path) ?: COMPARE(a->token, b->token);
}

static uint32_t line_after_patch(const struct mention *mention)
{
	uint32_t kept = 0;

	for (uint32_t line = 1; line <= mention_token(mention)->line; line++)
		kept += !(mention->file->lines.items[line].flags & LINE_REMOVED);
	return kept;
}

static void print_remarks(struct patch *patch, size_t lines, size_t files)
{
	size_t functions = 0;
	const char *key;
	json_t *value;

	vec_each(entry, &patch->items) {
		const struct item *item = *entry;

		functions += item->goes && item->kind == ITEM_FUNCTION;
		if (item->is_wanted && !item->goes)
			leave_out(patch, item->file->path, item->name->line, item->name->word->text, item->reason);
	}
	json_object_foreach(patch->left_out, key, value)
		log_line("left out: %s: %s", key, json_string_value(value));
	vec_sort(&patch->sites, compare_mentions);
	vec_each(site, &patch->sites)
		log_line("left to edit: %s:%u: %s", site->file->path, line_after_patch(site),
			 mention_token(site)->word->text);
	log_line("functions removed: %zu (lines: %zu, files: %zu); kept: %zu; sites: %zu", functions, lines, files,
		 json_object_size(patch->left_out), patch->sites.count);
}

/* The report has the cuts of each program in the order of their rank. */
static void advise_on_empty_patch(const struct patch *patch, const json_t *report)
{
	log_line("the patch is empty: %s",
		 json_object_size(patch->left_out)
			 ? "all of this dead code is left out, for the reasons above, and has to be removed by hand"
			 : "no dead code can go without an edit elsewhere or the loss of an export");
	json_each(binary, json_object_get(report, "binaries")) {
		size_t count = 0;

		json_each(cut, json_object_get(binary, "cuts")) {
			CLEANUP(freep) char *key = cut_key(binary, json_get_text(cut, "id"));

			if (!json_object_get(patch->cuts, key) && count++ < CUTS_TO_SUGGEST)
				log_line("try --cut %s (kind: %s, functions: %zu)", json_get_text(cut, "id"),
					 json_get_text(cut, "kind"),
					 json_array_size(json_object_get(cut, "functions")));
		}
	}
}

int patch_put_options(const struct options *given, bool wanted, json_t *params, struct error *err)
{
	if (!wanted)
		return options_get(given, "cut") ? error_set(err, -EUSAGE, "--cut is for a patch; add --format patch")
						 : 0;
	if (!options_get(given, "source-root"))
		return error_set(err, -EUSAGE,
				 "a patch needs the source; name the top of a checkout with --source-root");
	if (options_get(given, "include-unseen"))
		return error_set(err, -EUSAGE, "weak evidence is no ground for a patch; leave out --include-unseen");
	json_object_del(params, "format");
	json_object_del(params, "limit");
	json_put(params, "region_limit", json_count(0));
	json_put(params, "others", json_true());
	return 0;
}

int patch_write(FILE *out, const json_t *report, const struct options *given, struct error *err)
{
	const char *root = options_get(given, "source-root"), *cut = options_get(given, "cut");
	CLEANUP(patch_clear)
	struct patch patch = { .cuts = json_object(), .sources = json_object(), .left_out = json_object() };
	size_t lines = 0, files = 0;

	if (choose_cuts(&patch, report, cut, err) < 0 || tree_read(&patch.tree, root, err) < 0 ||
	    items_find(&patch.tree, &patch.items, err) < 0 || match_report(&patch, report, err) < 0)
		return err->code;
	plan_removal(&patch.tree, &patch.items, &patch.sites);
	vec_each(file, &patch.tree.files) {
		const size_t removed = diff_write(out, *file);

		lines += removed;
		files += removed > 0;
	}
	print_remarks(&patch, lines, files);
	if (!lines)
		advise_on_empty_patch(&patch, report);
	return 0;
}
