#include "analysis/coverage/deletion/source_fit.h"

#include <ctype.h>

#include "common/base/text/text.h"

static struct built_file *add_file(struct built_files *files, const struct survey *survey, uint32_t offset)
{
	struct built_file *file = map_get(&files->by_offset, offset);

	if (!file) {
		file = xcalloc(1, sizeof(*file));
		*file = (struct built_file){ survey_string(survey, offset), offset };
		file->namesake = map_put(&files->by_name, hash_text(text_basename(file->path)), file);
		map_put(&files->by_offset, offset, file);
	}
	return file;
}

struct built_files built_files_of(const struct coverage *coverage)
{
	struct built_files files = { 0 };

	vec_each(verdict, &coverage->verdicts) {
		if (!verdict->function->line || !verdict_has_source(verdict))
			continue;

		struct built_file *file = add_file(&files, coverage->survey, verdict->function->file);

		vec_push(&file->functions, verdict);
	}
	vec_each(line, &coverage->lines.lines)
		add_file(&files, coverage->survey, line->file);
	return files;
}

void built_files_clear(struct built_files *files)
{
	map_each(slot, &files->by_offset) {
		vec_clear(&((struct built_file *)slot->value)->functions);
		free(slot->value);
	}
	map_clear(&files->by_offset);
	map_clear(&files->by_name);
}

/* A diff's util.c is /src/util.c rather than /src/lib/util.c. */
static bool lies_below(const char *path, const char *other, size_t tail)
{
	return strlen(path) > strlen(other) && !strncmp(path, other, strlen(other) - MIN(tail, strlen(other)));
}

struct built_file_list built_files_find(const struct built_files *files, const struct changed_file *changed)
{
	const unsigned needed = path_common_parts(changed->path, changed->path) - changed->loose_parts;
	const struct built_file *shortest = NULL;
	struct built_file_list found = { 0 };
	size_t kept = 0;
	unsigned best = 1;

	for (const struct built_file *file = map_get(&files->by_name, hash_text(text_basename(changed->path))); file;
	     file = file->namesake) {
		const unsigned parts = path_common_parts(file->path, changed->path);
		const char *inner = file->path + strspn(file->path, "./");

		/* A relative path in the build may be the shorter of the two. */
		if (parts < best || (parts < needed && (*file->path == '/' || parts < path_common_parts(inner, inner))))
			continue;
		if (parts > best)
			found.count = 0;
		if (!found.count || strlen(file->path) < strlen(shortest->path))
			shortest = file;
		best = parts;
		vec_push(&found, file);
	}
	for (size_t i = 0; shortest && i < found.count; i++)
		if (changed->loose_parts || !lies_below(found.items[i]->path, shortest->path, strlen(changed->path)))
			found.items[kept++] = found.items[i];
	found.count = kept;
	return found;
}

static uint64_t word_before(const char *text, const char *end)
{
	const char *start = end;

	while (start > text && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
		start--;
	return start < end ? hash_bytes(start, (size_t)(end - start)) : 0;
}

uint64_t source_defined_name(const struct old_line *line)
{
	const char *text = line->text, *open = strchr(text, '(');

	if (line->content != CONTENT_CODE || !isalpha((unsigned char)*text) || !open ||
	    !strchr("){}", text[strlen(text) - 1]))
		return 0;
	return word_before(text, open - (open[-1] == ' '));
}

uint64_t source_bare_name(const struct coverage *coverage, const struct verdict *verdict)
{
	CLEANUP(freep) char *name = verdict_name(coverage, verdict);

	return word_before(name, strchrnul(name, '('));
}

static const struct old_line *shown_line(const struct changed_file *changed, uint32_t number)
{
	const size_t at = changed_file_seek(changed, number);

	return at < changed->lines.count && changed->lines.items[at].number == number ? &changed->lines.items[at]
										      : NULL;
}

/* C has one function of a name in a file, but for the branches of an #if. Other languages have overloads. */
static size_t find_moved_definition(const struct coverage *coverage, const struct built_file *built,
				    const struct changed_file *changed)
{
	CLEANUP(map_clear) struct map plain = { 0 };

	vec_each(line, &changed->lines)
		if (starts_with(line->text, "#if") || starts_with(line->text, "#el") ||
		    starts_with(line->text, "#endif"))
			return SIZE_MAX;
	vec_each(function, &built->functions)
		map_put(&plain, hash_text(survey_string(coverage->survey, (*function)->function->source_name)),
			(void *)(*function)->function);
	vec_each(line, &changed->lines) {
		const struct surveyed_function *function = map_get(&plain, source_defined_name(line));

		if (function && function->line != line->number)
			return (size_t)(line - changed->lines.items);
	}
	return SIZE_MAX;
}

size_t source_find_misfit(const struct coverage *coverage, const struct built_file *built,
			  const struct changed_file *changed)
{
	vec_each(function, &built->functions) {
		const struct old_line *first = shown_line(changed, (*function)->function->line);

		if (first ? first->content == CONTENT_NONE : changed->is_deleted)
			return first ? (size_t)(first - changed->lines.items) : changed->lines.count;
	}
	vec_each(line, &changed->lines) {
		const struct line_verdict *code = line_coverage_seek(&coverage->lines, built->offset, line->number);

		if (line->content == CONTENT_NONE && code && code->file == built->offset && code->line == line->number)
			return (size_t)(line - changed->lines.items);
	}
	return find_moved_definition(coverage, built, changed);
}
