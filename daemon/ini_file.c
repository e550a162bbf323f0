#include "daemon/ini_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>

#include "common/base/io.h"
#include "common/base/text/text.h"

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 8192
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reading {
	const char *rest;
	int line;
	bool mid_line;	/* `rest` is what follows a section's name */
	bool unclaimed; /* inih has a line that should be a setting, and has not yet made one of it */
	char *after_semicolon;
	ini_setting_fn *apply;
	void *context;
	struct error *err;
	bool failed;
};

static char *refuse_line(struct reading *reading)
{
	reading->failed = error_set(reading->err, -EUSAGE, "expected 'key = value', '[section]' or a '#' comment");
	return NULL;
}

static size_t length_before_comment(const char *line, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if ((line[i] == '#' || line[i] == ';') && (!i || isblank((uint8_t)line[i - 1])))
			return i;
	return length;
}

/*
 * inih would take an indented line as more of the value before it, split a long one in two, and drop whatever follows
 * a section's name. So it gets one thing at a time, without the comment.
 */
static char *next_line(char *buffer, int size, void *context)
{
	struct reading *reading = context;
	const char *start = reading->rest + strspn(reading->rest, " \t\f\v");
	size_t whole = strcspn(start, "\r\n"), length = length_before_comment(start, whole);

	if (reading->failed || (!*start && !reading->unclaimed))
		return NULL;
	if (reading->unclaimed)
		return refuse_line(reading);
	reading->line += !reading->mid_line;
	reading->mid_line = *start == '[';
	if (reading->mid_line) {
		const char *close = memchr(start, ']', length);

		if (!close)
			return refuse_line(reading);
		reading->rest = close + 1;
		length = (size_t)(reading->rest - start);
	} else {
		reading->rest = start + whole + (starts_with(start + whole, "\r\n") ? 2 : start[whole] != '\0');
		reading->unclaimed = length > 0;
		free(reading->after_semicolon);
		reading->after_semicolon =
			start[length] == ';' ? xstrndup(start + length + 1, whole - length - 1) : xstrdup("");
	}
	if (length + 2 >= (size_t)size) {
		reading->failed = error_set(reading->err, -EUSAGE, "a line may be at most %d bytes long", size - 3);
		return NULL;
	}
	snprintf(buffer, (size_t)size, "%.*s\n", (int)length, start);
	return buffer;
}

static char *canonical_name(const char *name)
{
	char *copy = text_trimmed(name);

	for (char *at = copy; *at; at++)
		*at = (char)(*at == '-' || *at == ' ' ? '_' : tolower((uint8_t)*at));
	return copy;
}

/* Text from a web page or a word processor has these, and they would become part of a name or a path unnoticed. */
static int check_value(const char *value, struct error *err)
{
	static const char *const strays[][2] = {
		{ "\u00a0", "a no-break space" },   { "\u202f", "a no-break space" },
		{ "\u200b", "a zero-width space" }, { "\ufeff", "a zero-width space" },
		{ "\u2018", "a curly quote" },	    { "\u2019", "a curly quote" },
		{ "\u201c", "a curly quote" },	    { "\u201d", "a curly quote" },
		{ "\u2013", "a long dash" },	    { "\u2011", "a no-break hyphen" },
		{ "\uff0c", "a wide comma" },	    { "\u3000", "a wide space" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(strays); i++)
		if (strstr(value, strays[i][0]))
			return error_set(err, -EUSAGE, "the value has %s, as pasted text may; type it again",
					 strays[i][1]);
	if (*value == '=' || *value == '>')
		return error_set(err, -EUSAGE, "the value starts with '%c'; write key = value, with one '='", *value);
	if (strstr(value, " // "))
		return error_set(err, -EUSAGE, "a comment starts with '#', not with '//'");
	return 0;
}

static int on_setting(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	CLEANUP(freep) char *section_name = canonical_name(section), *key_name = canonical_name(key);
	const struct ini_setting setting = { section_name, key_name, value, reading->after_semicolon };

	reading->unclaimed = false;
	reading->failed =
		check_value(value, reading->err) < 0 || reading->apply(reading->context, &setting, reading->err) < 0;
	return !reading->failed;
}

int ini_file_read(const char *path, ini_setting_fn *apply, void *context, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	int r = fd < 0 ? -errno : read_to_end(fd, MAX_FILE_BYTES, &text);

	if (r < 0 || !text.items)
		return error_set(err, r, "cannot read the config file %s: %m", path);
	if (strlen((const char *)text.items) != text.count)
		return error_set(err, -EUSAGE, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8 text", path);

	struct reading reading = { .rest = (const char *)text.items, .apply = apply, .context = context, .err = err };
	if (starts_with(reading.rest, BYTE_ORDER_MARK))
		reading.rest += strlen(BYTE_ORDER_MARK);
#ifdef HAVE_INI_MAX_LINE
	ini_max_line = MAX_LINE_BYTES;
#endif
	if (ini_parse_stream(next_line, &reading, on_setting, &reading) && !reading.failed)
		refuse_line(&reading);
	free(reading.after_semicolon);
	return reading.failed ? error_prefix(err, "%s:%d", path, reading.line) : 0;
}
