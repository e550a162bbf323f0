#include "analysis/coverage/deadcode/scope.h"

#include <limits.h>

#include "analysis/coverage/source_path.h"
#include "common/base/text/text.h"

#define GO_RUNTIME "runtime/proc.go"
/* The other files may have been generated in the build, or deleted since. */
#define FILES_PER_MATCH 4

void scope_init(struct source_scope *scope, const struct coverage *coverage)
{
	vec_each(verdict, &coverage->verdicts)
		if (streq(survey_string(coverage->survey, verdict->function->name), "runtime.main") &&
		    ends_with(verdict_file(coverage, verdict), GO_RUNTIME))
			scope->go_runtime = verdict_file(coverage, verdict);
}

bool scope_is_go_library(const struct source_scope *scope, const char *recorded)
{
	static const char packages[] =
		" archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar"
		" flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect "
		"regexp"
		" runtime slices sort strconv strings structs sync syscall testing text time unicode unique vendor "
		"weak ";

	if (!scope->go_runtime)
		return false;

	const size_t length = strlen(scope->go_runtime) - strlen(GO_RUNTIME);

	if (length)
		return strncmp(recorded, scope->go_runtime, length) == 0;

	/* After -trimpath, a file goes by the path of its package alone. */
	CLEANUP(freep) char *first = xasprintf(" %.*s ", (int)strcspn(recorded, "/"), recorded);

	return strstr(packages, first);
}

static void add_file(struct source_scope *scope, const char *recorded)
{
	if (*recorded && strlen(recorded) < PATH_MAX && !map_put(&scope->seen, hash_text(recorded), scope))
		vec_push(&scope->files, { recorded, text_inert(recorded) });
}

void scope_gather(struct source_scope *scope, const struct coverage *coverage)
{
	vec_each(verdict, &coverage->verdicts)
		add_file(scope, verdict_file(coverage, verdict));
	vec_each(region, &coverage->lines.regions)
		add_file(scope, survey_string(coverage->survey, region->file));
	vec_each(holder, &coverage->survey->references.holders)
		add_file(scope, survey_string(coverage->survey, holder->file));
}

/* Whether `part` is one or more whole components of the path. */
static bool has_part(const char *path, const char *part, bool at_start)
{
	for (const char *at = path; (at = strstr(at, part)) && (at == path || !at_start); at++)
		if ((at == path || at[-1] == '/') && strchr("/", at[strlen(part)]))
			return true;
	return false;
}

/* What a package manager has fetched: Cargo's registry and checkouts, and Go's modules, which carry a version. */
static bool is_fetched(const char *path)
{
	return strstr(path, "/registry/src/") || strstr(path, "/cargo/registry/") || strstr(path, "/git/checkouts/") ||
	       strstr(path, "/pkg/mod/") || (strstr(path, "@v") && (ends_with(path, ".go") || ends_with(path, ".s")));
}

static bool is_vendored(const char *path)
{
	static const char *const folders[] = {
		"vendor", "third_party", "third-party", "thirdparty", "3rdparty", "_deps"
	};

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (has_part(path, folders[i], false))
			return true;
	return false;
}

static bool is_foreign(const struct source_scope *scope, const struct scope_file *file)
{
	return source_is_of_toolchain(file->path) || is_fetched(file->path) ||
	       scope_is_go_library(scope, file->recorded);
}

/* A directory of the build, which may be the top of the checkout. */
struct build_root {
	size_t files, matches;
};

static struct build_root *root_at(struct map *roots, const char *path, size_t length)
{
	const uint64_t key = hash_bytes(path, length);
	struct build_root *root = map_get(roots, key) ?: xcalloc(1, sizeof(*root));

	map_put(roots, key, root);
	return root;
}

static void count_file(struct map *roots, const struct scope_file *file)
{
	root_at(roots, file->path, 0)->files += *file->path != '/';
	for (const char *at = file->path; (at = strchr(at, '/')); at++)
		root_at(roots, file->path, (size_t)(at + 1 - file->path))->files++;
	vec_each(tail, &file->tails)
		root_at(roots, file->path, *tail)->matches++;
}

/* Names such as util.c recur, so the directory that explains the most files decides. */
static void place_files(struct source_scope *scope)
{
	CLEANUP(map_clear) struct map roots = { 0 }, claims = { 0 }; /* from a path in the checkout to its best root */
	CLEANUP(freep) struct build_root **chosen = xcalloc(scope->files.count + 1, sizeof(void *));
	size_t most = 0;

	vec_each(file, &scope->files) {
		if (is_foreign(scope, file))
			file->tails.count = 0;
		else if (file->tails.count || !is_vendored(file->path))
			count_file(&roots, file);
	}
	vec_each(file, &scope->files) {
		struct build_root **best = &chosen[file - scope->files.items];

		vec_each(tail, &file->tails) {
			struct build_root *root = root_at(&roots, file->path, *tail);

			if (root->matches * FILES_PER_MATCH >= root->files &&
			    (!*best || root->matches > (*best)->matches)) {
				*best = root;
				file->in_source = file->path + *tail;
			}
		}
		if (!*best)
			continue;

		const struct build_root *rival = map_get(&claims, hash_text(file->in_source));

		most = MAX(most, (*best)->matches);
		if (!rival || rival->matches < (*best)->matches)
			map_put(&claims, hash_text(file->in_source), *best);
	}
	vec_each(file, &scope->files) {
		const struct build_root *root = chosen[file - scope->files.items];

		/* Parts of a program may be built in different places, but then all of a part is in the checkout. */
		if (!root || root->matches == most || file->path + strspn(file->path, "./") >= file->in_source)
			continue;
		if (root->matches < root->files || map_get(&claims, hash_text(file->in_source)) != root)
			file->in_source = NULL;
	}
	map_each(slot, &roots)
		free(slot->value);
}

static bool is_wanted(const struct source_scope *scope, const struct scope_file *file, const struct strings *only)
{
	const char *path = file->in_source ?: file->path;

	vec_each(part, only) {
		const bool fits = !**part || has_part(path, *part, file->in_source || **part == '/');

		if (fits && (!is_vendored(path) || is_vendored(*part)) && (**part == '/' || !is_foreign(scope, file)))
			return true;
	}
	return !only->count && !is_vendored(path);
}

void scope_narrow(struct source_scope *scope, bool has_checkout, const struct strings *only)
{
	scope->narrowed = true;
	place_files(scope);
	vec_each(file, &scope->files)
		if ((file->in_source || !has_checkout) && is_wanted(scope, file, only))
			map_put(&scope->own, hash_text(file->recorded), file);
}

void scope_clear(struct source_scope *scope)
{
	vec_each(file, &scope->files) {
		free(file->path);
		vec_clear(&file->tails);
	}
	vec_clear(&scope->files);
	map_clear(&scope->seen);
	map_clear(&scope->own);
}
