#include "common/base/text/text.h"

#include <ctype.h>

static const char hex_digits[] = "0123456789abcdef";

/* The length of the printable character at `s`, or 0. */
static size_t printable_length(const uint8_t *s)
{
	if (s[0] < 0x80)
		return s[0] >= 0x20 && s[0] != 0x7f;
	if (s[0] < 0xc2 || s[0] > 0xf4)
		return 0;

	size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
	uint32_t point = s[0] & (0x7fu >> length);

	for (size_t i = 1; i < length; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (s[i] & 0x3f);
	}

	static const uint32_t lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 }; /* 0x80 to 0x9f are controls */
	bool surrogate = point >= 0xd800 && point <= 0xdfff;
	bool reorders_text = point == 0x61c || point == 0x200e || point == 0x200f ||
			     (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);

	return point < lowest[length] || point > 0x10ffff || surrogate || reorders_text ? 0 : length;
}

char *text_inert(const char *raw)
{
	char *text = xreallocarray(NULL, strlen(raw) + 1, 4), *out = text;

	for (const uint8_t *in = (const uint8_t *)raw; *in;) {
		size_t length = printable_length(in);

		if (length) {
			out = mempcpy(out, in, length);
			in += length;
		} else {
			out += sprintf(out, "\\x%02x", *in++);
		}
	}
	*out = '\0';
	return xreallocarray(text, (size_t)(out - text) + 1, 1);
}

char *text_unescape(const char *inert)
{
	char *text = xstrdup(inert), *out = text;

	for (const char *in = inert; *in;) {
		if (in[0] == '\\' && in[1] == 'x' && isxdigit((uint8_t)in[2]) && isxdigit((uint8_t)in[3])) {
			*out++ = (char)strtoul((char[]){ in[2], in[3], '\0' }, NULL, 16);
			in += 4;
		} else {
			*out++ = *in++;
		}
	}
	*out = '\0';
	return text;
}

void text_append(char **text, const char *format, ...)
{
	CLEANUP(freep) char *before = *text, *more = NULL;
	va_list arguments;

	va_start(arguments, format);
	more = xvasprintf(format, arguments);
	va_end(arguments);
	*text = xasprintf("%s%s", before ?: "", more);
}

char *text_choices(const char *const *names, size_t count)
{
	char *list = xstrdup("");

	for (size_t i = 0; i < count; i++)
		text_append(&list, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", names[i]);
	return list;
}

char *text_hex(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	char *text = xcalloc(size + 1, 2);

	for (size_t i = 0; i < size; i++) {
		text[2 * i] = hex_digits[bytes[i] >> 4];
		text[2 * i + 1] = hex_digits[bytes[i] & 0xf];
	}
	return text;
}

bool text_is_hex(const char *text)
{
	return *text && !text[strspn(text, "0123456789abcdefABCDEF")];
}

char *text_trimmed(const char *text)
{
	while (isspace((uint8_t)*text))
		text++;

	size_t length = strlen(text);
	while (length && isspace((uint8_t)text[length - 1]))
		length--;
	return xstrndup(text, length);
}

const char *text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

#define WORD_MAX 64

static bool same_letter(char a, char b)
{
	return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Swapping two neighbours counts as one edit. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows[3][WORD_MAX + 1] = { 0 }, length = strlen(b), i;

	for (size_t j = 0; j <= length; j++)
		rows[0][j] = j;
	for (i = 1; a[i - 1]; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= length; j++) {
			row[j] = MIN(above[j - 1] + !same_letter(a[i - 1], b[j - 1]), MIN(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[(i - 1) % 3][length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	size_t length = strlen(suggestion->typed);

	if (!length || length > WORD_MAX || strlen(word) > WORD_MAX)
		return;

	size_t distance = starts_with(word, suggestion->typed) ? 1 : edit_distance(suggestion->typed, word);
	if (distance <= MAX(2, length / 3) && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = word;
		suggestion->distance = distance;
	}
}

char *text_shell_word(const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%";

	if (*text && !text[strspn(text, plain)])
		return xstrdup(text);

	char *word = xcalloc(strlen(text) + 1, 4), *at = word;
	for (*at++ = '\''; *text; text++)
		at = *text == '\'' ? stpcpy(at, "'\\''") : mempcpy(at, text, 1);
	*at = '\'';
	return word;
}

FILE *text_stream_open(char **text, size_t *size)
{
	FILE *out = open_memstream(text, size);

	if (!out)
		out_of_memory();
	return out;
}

void text_stream_close(FILE *out)
{
	if (fclose(out))
		out_of_memory();
}

char *text_normalise_path(char *path)
{
	/* What lies before `floor` stays: the root, or the steps up with which a relative path begins. */
	char *const start = path + (*path == '/'), *floor = start, *out = start;

	for (const char *in = start; *(in += strspn(in, "/"));) {
		const size_t length = strcspn(in, "/");
		const bool is_up = length == 2 && starts_with(in, "..");

		if (is_up && out > floor) {
			out = memrchr(floor, '/', (size_t)(out - floor)) ?: floor;
		} else if (is_up ? start == path : length > 1 || *in != '.') {
			if (out > start)
				*out++ = '/';
			out = (char *)memmove(out, in, length) + length;
			floor = is_up ? out : floor;
		}
		in += length;
	}
	if (out == path && *path)
		*out++ = '.';
	*out = '\0';
	return path;
}
