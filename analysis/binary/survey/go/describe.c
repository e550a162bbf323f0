/*
 * What a survey takes from Go's function table: which starts are proven, where each function is defined, and what was
 * inlined into it. Go's DWARF knows no more than the table, so a stripped build gets the same verdicts.
 */
#include <ctype.h>

#include "analysis/binary/survey/internal.h"
#include "common/base/compare.h"

/* What fits more functions than this only flags them, which bounds the lists of hosts. */
#define MATCHES_MAX 64

/* A function under a hash of its name, or a closure under that of one of its lines. */
struct source_key {
	uint64_t key;
	uint32_t function;
};

DEFINE_COMPARE_2(compare_keys, struct source_key, key, function)

struct go_walk {
	struct surveying *s;
	struct go_table *table;
	VEC(struct source_key) keys;
	/* By the address of one of the table's strings. */
	struct map paths;     /* to its offset in the survey's strings */
	struct map name_keys; /* to its key */
	struct map originals; /* from a place to 1 + the position of the first function that is defined there */
	struct map flagged;   /* the keys that fit too many */
};

static void go_walk_clear(struct go_walk *walk)
{
	vec_clear(&walk->keys);
	map_clear(&walk->paths);
	map_clear(&walk->name_keys);
	map_clear(&walk->originals);
	map_clear(&walk->flagged);
}

static void *as_value(uint64_t number)
{
	return (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr): a map's value, never followed */
}

void surveying_find_go_functions(struct surveying *s)
{
	const struct go_table *table = go_table_of(s->file);

	if (!table)
		return;
	vec_each(function, go_table_functions(table)) {
		const uint32_t position = survey_find_start(&s->survey, function->vaddr);

		/* Go writes no .eh_frame. Its runtime unwinds by the table, which proves starts just as well. */
		if (position != SURVEY_NONE && !function->is_foreign) {
			s->notes[position].go = function;
			s->notes[position].has_unwind_entry = true;
		}
	}
}

bool go_name_is_closure(const char *name)
{
	for (const char *at = name; (at = strstr(at, ".func")); at++)
		if (isdigit((unsigned char)at[strlen(".func")]))
			return true;
	return strstr(name, "-range");
}

/* All the instances of a generic function have one key. */
static uint64_t name_key(const char *name)
{
	const char *open = strchr(name, '['), *close = open ? strrchr(open, ']') : NULL;

	return (close ? hash_word(hash_bytes(name, (size_t)(open - name))) + hash_text(close) : hash_text(name)) | 1;
}

static uint64_t line_key(const char *file, uint32_t line)
{
	return hash_word(hash_word((uintptr_t)file) + line) | 1;
}

static uint32_t keep_path(struct go_walk *walk, const char *path)
{
	uint32_t offset = (uint32_t)(uintptr_t)map_get(&walk->paths, (uintptr_t)path);

	if (!offset && (offset = string_table_add(&walk->s->survey.strings, path, strlen(path))))
		map_put(&walk->paths, (uintptr_t)path, as_value(offset));
	return offset;
}

/* Inlining a function copies its closures under new names. Those are one source function, as are generic instances. */
static void join_copies(struct go_walk *walk, uint32_t position, const char *file, uint32_t line)
{
	struct function_notes *notes = &walk->s->notes[position];
	const bool is_closure = go_name_is_closure(notes->go->name);

	if (notes->go->is_wrapper || (!is_closure && !strchr(notes->go->name, '[')))
		return;

	const uint64_t place = is_closure ? line_key(file, line) : name_key(notes->go->name);
	const uintptr_t original = (uintptr_t)map_get(&walk->originals, place);

	if (original)
		notes->parent = (uint32_t)original - 1;
	else
		map_put(&walk->originals, place, as_value(position + 1));
}

static void place_function(struct go_walk *walk, uint32_t position, const struct go_body *body)
{
	struct surveyed_function *function = &walk->s->survey.functions.items[position];
	const struct go_function *go = walk->s->notes[position].go;
	const bool is_closure = go_name_is_closure(go->name);
	uint32_t first = UINT32_MAX, last = go->start_line;
	const char *file = NULL;

	vec_push(&walk->keys, { name_key(go->name), position });
	vec_each(stretch, &body->stretches) {
		if (stretch->call != GO_NOT_INLINED || !stretch->line || !stretch->file ||
		    (file && stretch->file != file))
			continue;
		file = stretch->file;
		first = MIN(first, stretch->line);
		last = MAX(last, stretch->line);
		if (is_closure && !go->is_wrapper)
			vec_push(&walk->keys, { line_key(file, stretch->line), position });
	}
	if (!file)
		return;
	function->file = keep_path(walk, file);
	function->line = go->start_line ?: first;
	function->last_line = last;
	join_copies(walk, position, file, function->line);
}

static void sort_keys(struct go_walk *walk)
{
	size_t kept = 0;

	vec_sort(&walk->keys, compare_keys);
	vec_each(key, &walk->keys)
		if (!kept || compare_keys(key, &walk->keys.items[kept - 1]))
			walk->keys.items[kept++] = *key;
	walk->keys.count = kept;
}

/* Returns whether any function has the key. */
static bool add_host(struct go_walk *walk, uint64_t key, uint32_t host)
{
	const size_t first = vec_upper_bound(&walk->keys, key, key - 1), end = vec_upper_bound(&walk->keys, key, key);
	const bool is_vague = end - first > MATCHES_MAX;

	if (is_vague && map_put(&walk->flagged, key, walk))
		return true;
	for (size_t i = first; i < end; i++) {
		const uint32_t guest = walk->keys.items[i].function;

		walk->s->notes[guest].is_inlined_in_another = true;
		if (is_vague)
			walk->s->survey.functions.items[guest].flags |= SURVEYED_MAY_BE_INLINED;
		else
			vec_push(&walk->s->hosts, { guest, host });
	}
	return first < end;
}

static void add_guests(struct go_walk *walk, uint32_t host, const struct go_body *body)
{
	vec_each(call, &body->calls) {
		const uint64_t known = (uintptr_t)map_get(&walk->name_keys, (uintptr_t)call->name);
		const uint64_t key = known ?: name_key(call->name);

		map_put(&walk->name_keys, (uintptr_t)call->name, as_value(key));
		if (!add_host(walk, key, host) && !known)
			survey_add_only_inlined(&walk->s->survey, call->name);
	}
	/* An inlined closure may have another name than its own copy, but it has the same lines. */
	vec_each(stretch, &body->stretches)
		if (stretch->call != GO_NOT_INLINED)
			add_host(walk, line_key(stretch->file, stretch->line), host);
}

static void describe(struct surveying *s, uint32_t position, bool is_whole)
{
	struct function_notes *notes = &s->notes[position];

	notes->is_described = is_whole;
	notes->is_shared = notes->may_be_lto = false;
	/* A wrapper can have the name of the function that it calls, and must not stand for it. */
	notes->is_copy = notes->is_implicit = notes->go->is_wrapper;
	notes->is_written = !notes->go->is_wrapper;
	s->survey.functions.items[position].flags |= is_whole ? SURVEYED_HAS_DWARF : 0;
	s->survey.has_dwarf |= is_whole;
}

void surveying_read_go_table(struct surveying *s)
{
	CLEANUP(go_walk_clear) struct go_walk walk = { .s = s, .table = go_table_of(s->file) };
	bool is_whole = true;

	if (!walk.table)
		return;
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		const struct go_body *body = s->notes[i].go ? go_table_body(walk.table, s->notes[i].go) : NULL;

		if (body)
			place_function(&walk, i, body);
	}
	sort_keys(&walk);
	vec_each(function, go_table_functions(walk.table)) {
		const struct go_body *body = go_table_body(walk.table, function);
		const uint32_t host = survey_find(&s->survey, function->vaddr);

		if (body && host != SURVEY_NONE)
			add_guests(&walk, host, body);
		else
			is_whole &= function->is_foreign;
	}
	survey_sort_only_inlined(&s->survey);
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		if (s->notes[i].go)
			describe(s, i, is_whole);
}
