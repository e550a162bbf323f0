#include "worker/coverage/source_lines.h"

#include "common/base/map.h"
#include "common/base/text/text.h"

#define LISTED_CHOICES 5

/* 0 if the path does not fit, and else the higher the better. */
static size_t path_fit(const char *path, const char *wanted)
{
	size_t left = strlen(path), wanted_left = strlen(wanted), parts = 0;

	while (left && wanted_left && path[left - 1] == wanted[wanted_left - 1]) {
		parts += path[--left] == '/';
		wanted_left--;
	}
	if (!left && !wanted_left)
		return SIZE_MAX;
	if ((!left && wanted[wanted_left - 1] == '/') || (!wanted_left && path[left - 1] == '/'))
		return parts + 1;
	return *wanted == '/' ? parts : 0;
}

int source_choose(const struct coverage *coverage, const char *wanted, uint32_t *ret, struct error *err)
{
	CLEANUP(freep) char *choices = NULL;
	size_t best = 0, matches = 0;
	uint32_t previous = 0, chosen = 0;

	vec_each(line, &coverage->lines.lines) {
		if (line->file == previous)
			continue;
		previous = line->file;

		CLEANUP(freep) char *path = text_inert(survey_string(coverage->survey, line->file));
		const size_t fit = path_fit(path, wanted);

		if (fit > best) {
			best = fit;
			chosen = line->file;
			matches = 0;
			free(TAKE(choices));
		}
		if (fit && fit == best && matches++ < LISTED_CHOICES)
			text_append(&choices, "%s%s", choices ? ", " : "", path);
	}
	if (matches > 1)
		return error_set(err, -ENOTUNIQ, "--source fits %zu files, so give more of the path: %s%s", matches,
				 choices, matches > LISTED_CHOICES ? ", ..." : "");
	*ret = chosen;
	return 0;
}

void source_write(struct json_writer *writer, const struct coverage *coverage, uint32_t file)
{
	json_write_open(writer, "source", '{');
	json_write(writer, "file", json_text(survey_string(coverage->survey, file)));
	json_write_open(writer, "lines", '[');
	vec_each(line, &coverage->lines.lines)
		if (line->file == file)
			json_write(writer, NULL,
				   json_pack("{so ss so*}", "line", json_count(line->line), "state",
					     coverage_state_name(line->state), "watched_ns",
					     line->state == COVERAGE_NEVER_ENTERED ? json_integer(line->watched_ns)
										   : NULL));
	json_write_close(writer, ']');
	json_write_close(writer, '}');
}

static void add_landmark(const struct map *lists, uint32_t file, uint32_t line)
{
	json_t *list = map_get(lists, file);

	if (list && line)
		json_array_append_new(list, json_count(line));
}

json_t *landmarks_describe(const struct coverage *coverage, const uint32_t *files, size_t count)
{
	CLEANUP(map_clear) struct map lists = { 0 };
	json_t *landmarks = json_object();

	for (size_t i = 0; i < count; i++) {
		CLEANUP(freep) char *path = text_inert(survey_string(coverage->survey, files[i]));

		if (json_object_get(landmarks, path))
			continue;
		json_put(landmarks, path, json_array());
		map_put(&lists, files[i], json_object_get(landmarks, path));
	}
	vec_each(line, &coverage->lines.lines)
		add_landmark(&lists, line->file, line->line);
	vec_each(function, &coverage->survey->blocks.source_functions)
		add_landmark(&lists, function->file, function->line);
	return landmarks;
}
