#include "common/base/text/typed_list.h"

#include "common/base/text/text.h"

#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ",;|"
#define QUOTES "\"'"

static const char brackets[][2] = { { '[', ']' }, { '{', '}' }, { '(', ')' } };

/* The bracket that closes the one at `text`, or NULL. */
static const char *closing_bracket(const char *text, const char pair[2])
{
	size_t depth = 0;

	for (const char *at = text; *at; at++) {
		if (strchr(QUOTES, *at) && strchr(at + 1, *at))
			at = strchr(at + 1, *at);
		else if (*at == pair[0])
			depth++;
		else if (*at == pair[1] && !--depth)
			return at;
	}
	return NULL;
}

/* "[a, b]" is, but the glob "[ab]*[cd]" is not. */
static bool is_in_brackets(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(brackets); i++)
		if (*text == brackets[i][0])
			return closing_bracket(text, brackets[i]) == text + strlen(text) - 1;
	return false;
}

static size_t count_of(const char *text, char wanted)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == wanted;
	return count;
}

/* Brackets that do not pair up are what is left of a list over several lines, or of lib{a,b}.so. */
static int check_bare_item(const char *item, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(brackets); i++)
		if (count_of(item, brackets[i][0]) != count_of(item, brackets[i][1]))
			return error_set(
				err, -EUSAGE,
				"'%s' has a bracket without its partner; write each item out, on one line, like a, b",
				item);
	if (strpbrk(item, QUOTES))
		return error_set(err, -EUSAGE, "quotes may stand only around a whole item, not as in %s", item);
	if (streq(item, "-") || ends_with(item, "\\"))
		return error_set(err, -EUSAGE,
				 "'%s' is no item; write the list on one line, like a, b, or [\"a b\"] for a space",
				 item);
	return 0;
}

static size_t bare_length(const char *text)
{
	size_t length = 0;

	while (!strchr(SEPARATORS, text[length]) && !starts_with(text + length, ":/"))
		length++;
	return length;
}

static int split_items(const char *text, struct strings *items, struct error *err)
{
	while (*(text += strspn(text, SEPARATORS))) {
		const char *quote = strchr(QUOTES, *text) ? strchr(text + 1, *text) : NULL;

		if (starts_with(text, ":/")) {
			text++;
		} else if (quote && strchr(SEPARATORS, quote[1])) {
			if (quote > text + 1)
				vec_push(items, xstrndup(text + 1, (size_t)(quote - text) - 1));
			text = quote + 1;
		} else {
			vec_push(items, xstrndup(text, bare_length(text)));
			text += bare_length(text);
			if (check_bare_item(items->items[items->count - 1], err) < 0)
				return err->code;
		}
	}
	return 0;
}

/* Quotes around everything are a shell's, around a list, unless they are there for the spaces in one path. */
static int split_quoted(const char *text, struct strings *items, struct error *err)
{
	if (*text != '/' || !strchr(text, ' ') || strstr(text, " /") || strstr(text, ":/") || strpbrk(text, ",;|"))
		return typed_list_split(text, items, err);
	vec_push(items, xstrdup(text));
	return 0;
}

int typed_list_split(const char *text, struct strings *items, struct error *err)
{
	CLEANUP(freep) char *list = text_trimmed(text);
	size_t length = strlen(list);

	while (length && strchr(SEPARATORS, list[length - 1]))
		list[--length] = '\0';

	bool quoted = length >= 2 && strchr(QUOTES, *list) && strchr(list + 1, *list) == list + length - 1;
	if (!quoted && !is_in_brackets(list))
		return split_items(list, items, err);

	list[length - 1] = '\0';
	CLEANUP(freep) char *inner = text_trimmed(list + 1);
	return quoted ? split_quoted(inner, items, err) : split_items(inner, items, err);
}

static char *join(const struct strings *items, bool quoted)
{
	char *text;
	size_t size;
	FILE *out = text_stream_open(&text, &size);

	fputs(quoted ? "[" : "", out);
	vec_each(item, items) {
		const char *quote = !quoted ? "" : strchr(*item, '"') ? "'" : "\"";

		if (item != items->items)
			fputs(quoted ? ", " : " ", out);
		fprintf(out, "%s%s%s", quote, *item, quote);
	}
	fputs(quoted ? "]" : "", out);
	text_stream_close(out);
	return text;
}

char *typed_list_join(const struct strings *items)
{
	CLEANUP(strings_clear) struct strings again = { 0 };
	CLEANUP(freep) char *plain = join(items, false);
	struct error err;
	bool reads_back = typed_list_split(plain, &again, &err) == 0 && again.count == items->count;

	for (size_t i = 0; reads_back && i < items->count; i++)
		reads_back = streq(again.items[i], items->items[i]);
	return reads_back ? TAKE(plain) : join(items, true);
}
