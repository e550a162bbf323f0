#include "daemon/ini_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>

#include "common/io.h"

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 8192

struct reading {
	const char *rest;
	int line;
	ini_setting_fn *apply;
	void *context;
	struct error *err;
	bool failed;
};

/* inih would take an indented line as more of the value before it, and split a long one in two. */
static char *next_line(char *buffer, int size, void *context)
{
	struct reading *reading = context;
	const char *start = reading->rest + strspn(reading->rest, " \t");
	size_t length = strcspn(start, "\r\n");

	if (reading->failed || !*start)
		return NULL;
	reading->line++;
	reading->rest = start + length + (starts_with(start + length, "\r\n") ? 2 : start[length] != '\0');
	if (*start == '#' || *start == ';')
		length = 0;
	if (length + 2 >= (size_t)size) {
		reading->failed = error_set(reading->err, -EUSAGE, "a line may be at most %d bytes long", size - 3);
		return NULL;
	}
	snprintf(buffer, (size_t)size, "%.*s\n", (int)length, start);
	return buffer;
}

static char *canonical_name(const char *name)
{
	name += strspn(name, " \t");

	size_t length = strlen(name);
	while (length && isblank((uint8_t)name[length - 1]))
		length--;

	char *copy = xstrndup(name, length);
	for (char *at = copy; *at; at++)
		*at = (char)(*at == '-' ? '_' : tolower((uint8_t)*at));
	return copy;
}

static char *bare_value(const char *value)
{
	size_t length = 0;

	while (value[length] && !(value[length] == '#' && (!length || isblank((uint8_t)value[length - 1]))))
		length++;
	while (length && isblank((uint8_t)value[length - 1]))
		length--;
	if (length >= 2 && strchr("\"'", value[0]) && memchr(value + 1, value[0], length - 1) == value + length - 1)
		return xstrndup(value + 1, length - 2);
	return xstrndup(value, length);
}

/* Text from a web page or a word processor has these, and they would become part of a name or a path unnoticed. */
static int check_value(const char *value, struct error *err)
{
	static const char *const strays[][2] = {
		{ "\u00a0", "a no-break space" }, { "\u200b", "a zero-width space" }, { "\u2018", "a curly quote" },
		{ "\u2019", "a curly quote" },	  { "\u201c", "a curly quote" },      { "\u201d", "a curly quote" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(strays); i++)
		if (starts_with(value, strays[i][0]) || ends_with(value, strays[i][0]))
			return error_set(err, -EUSAGE, "the value has %s at one end, as pasted text may; type it again",
					 strays[i][1]);
	return strpbrk(value, "\"'") ? error_set(err, -EUSAGE, "quotes may stand only around a whole value") : 0;
}

static int on_setting(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	CLEANUP(freep) char *section_name = canonical_name(section), *key_name = canonical_name(key);
	CLEANUP(freep) char *bare = bare_value(value);

	reading->failed = check_value(bare, reading->err) < 0 ||
			  reading->apply(reading->context, section_name, key_name, bare, reading->err) < 0;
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

	struct reading reading = { (const char *)text.items, 0, apply, context, err };
#ifdef HAVE_INI_MAX_LINE
	ini_max_line = MAX_LINE_BYTES;
#endif
	int bad_line = ini_parse_stream(next_line, &reading, on_setting, &reading);
	if (bad_line && !(reading.failed && bad_line == reading.line))
		return error_set(err, -EUSAGE, "%s:%d: expected 'key = value', '[section]' or a '#' comment", path,
				 bad_line);
	return reading.failed ? error_prefix(err, "%s:%d", path, reading.line) : 0;
}
