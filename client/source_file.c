#include "client/source_file.h"

#include <inttypes.h>

#include "common/base/text/text.h"
#include "common/base/text/user_file.h"
#include "common/base/wire/json_list.h"

#define MAX_SOURCE_BYTES (256 * MIB)
#define TAB_COLUMNS 4
/* Generated code and #line put a few of a large file's instructions on the wrong line. */
#define LANDMARKS_PER_MISS 200

void source_file_clear(struct source_file *file)
{
	free(TAKE(file->text));
	vec_clear(&file->lines);
}

static void split_lines(struct source_file *file)
{
	const char *ends = strchr(file->text, '\n') ? "\n" : "\r";

	for (char *rest = file->text; rest && *rest;) {
		char *line = strsep(&rest, ends);
		const size_t length = strlen(line);

		if (length && line[length - 1] == '\r')
			line[length - 1] = '\0';
		vec_push(&file->lines, line);
	}
}

static bool can_have_code(const struct source_file *file, uint64_t number)
{
	/* Compilers put what they write themselves on the first line or the last. */
	if (number <= 1 || number >= file->lines.count)
		return number <= file->lines.count;

	const char *line = file->lines.items[number - 1];

	line += strspn(line, " \t\f");
	if (starts_with(line, "/*"))
		return strstr(line, "*/") && strstr(line, "*/")[2];
	return *line && !starts_with(line, "//");
}

int source_file_read(struct source_file *file, const char *path, const json_t *landmarks, struct error *err)
{
	CLEANUP(closep) int fd = open_regular(path);
	uint64_t misses = 0, example = 0;

	if (fd < 0)
		return error_set(err, fd, "cannot open %s: %m", path);
	if (user_file_text(fd, path, MAX_SOURCE_BYTES, &file->text, err) < 0)
		return err->code;
	split_lines(file);
	json_each(landmark, landmarks) {
		const uint64_t number = (uint64_t)json_integer_value(landmark);

		if (!can_have_code(file, number) && !misses++)
			example = number;
	}
	if (misses * LANDMARKS_PER_MISS > json_array_size(landmarks))
		return error_set(err, -ESTALE,
				 "%s is not the text that was compiled, which had code on line %" PRIu64
				 "; check out the revision of this build",
				 path, example);
	return 0;
}

static bool is_named_as_source(const char *path)
{
	static const char *const endings[] = { "c",   "h",   "cc",  "hh",  "cpp", "hpp", "cxx", "hxx", "c++", "h++",
					       "inc", "inl", "ipp", "tcc", "def", "s",	 "y",	"l",   "rs",  "go" };
	CLEANUP(freep) char *real = realpath(path, NULL);
	const char *dot = real ? strrchr(real, '.') : NULL;

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (strcasecmp(dot + 1, endings[i]) == 0)
			return true;
	return false;
}

int source_file_find(struct source_file *file, const char *recorded, const char *root, const json_t *landmarks,
		     struct error *err)
{
	CLEANUP(strings_clear) struct strings places = { 0 };
	CLEANUP(freep) char *path = text_unescape(recorded);

	if (!root)
		vec_push(&places, xstrdup(path));
	for (const char *tail = path; *(tail += strspn(tail, "/")); tail += strcspn(tail, "/"))
		vec_push(&places, xasprintf("%s/%s", root ?: ".", tail));
	if (root)
		vec_push(&places, xstrdup(path));
	error_set(err, -ENOENT, "%s is not at hand", recorded);
	vec_each(place, &places) {
		struct error reason;

		if (!is_named_as_source(*place))
			continue;
		if (source_file_read(file, *place, landmarks, &reason) == 0)
			return 0;
		source_file_clear(file);
		if (err->code == -ENOENT)
			*err = reason;
	}
	return err->code;
}

char *source_file_line(const struct source_file *file, uint64_t number)
{
	CLEANUP(bytes_clear) struct bytes expanded = { 0 };

	for (const char *at = number && number <= file->lines.count ? file->lines.items[number - 1] : ""; *at; at++) {
		do
			vec_push(&expanded, (uint8_t)(*at == '\t' ? ' ' : *at));
		while (*at == '\t' && expanded.count % TAB_COLUMNS);
	}
	vec_push(&expanded, 0);
	return text_inert((const char *)expanded.items);
}
