#include "daemon/ini_file.h"

#include <ctype.h>
#include <fcntl.h>

#include "common/base/text/text.h"
#include "common/base/text/user_file.h"

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 8189 /* without the indentation and the comment */

static size_t length_before_comment(const char *line, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if ((line[i] == '#' && (!i || isblank((uint8_t)line[i - 1]))) ||
		    (line[i] == ';' && (!i || isspace((uint8_t)line[i - 1]))))
			return i;
	return length;
}

static char *canonical_name(const char *name, size_t length)
{
	CLEANUP(freep) char *typed = xstrndup(name, length);
	char *copy = text_trimmed(typed);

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

/* Reads a section's name, which replaces *section, or else the rest of the line. Moves *rest past it. */
static int read_part(const char **rest, char **section, ini_setting_fn *apply, void *context, struct error *err)
{
	const char *part = *rest + strspn(*rest, " \t\f\v");
	const size_t name_end = strcspn(part, *part == '[' ? "]" : "=:");
	const size_t whole = *part == '[' && part[name_end] ? name_end + 1 : strlen(part);
	const size_t length = length_before_comment(part, whole);

	*rest = part + whole;
	if (!length)
		return 0;
	if (length > MAX_LINE_BYTES)
		return error_set(err, -EUSAGE, "a line may be at most %d bytes long", MAX_LINE_BYTES);
	if (name_end >= length)
		return error_set(err, -EUSAGE, "expected 'key = value', '[section]' or a '#' comment");
	if (*part == '[') {
		free(*section);
		*section = canonical_name(part + 1, name_end - 1);
		return 0;
	}

	CLEANUP(freep) char *key = canonical_name(part, name_end);
	CLEANUP(freep) char *typed = xstrndup(part + name_end + 1, length - name_end - 1), *value = text_trimmed(typed);
	const struct ini_setting setting = { *section, key, value, part[length] == ';' ? part + length + 1 : "" };

	return check_value(value, err) < 0 ? err->code : apply(context, &setting, err);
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

	CLEANUP(freep) char *section = xstrdup("");
	const char *rest = (const char *)text.items;

	if (starts_with(rest, BYTE_ORDER_MARK))
		rest += strlen(BYTE_ORDER_MARK);
	for (int number = 1; *rest; number++) {
		CLEANUP(freep) char *line = xstrndup(rest, strcspn(rest, "\r\n"));

		for (const char *unread = line; *unread;)
			if (read_part(&unread, &section, apply, context, err) < 0)
				return error_prefix(err, "%s:%d", path, number);
		rest += strlen(line);
		rest += starts_with(rest, "\r\n") ? 2 : *rest != '\0';
	}
	return 0;
}
