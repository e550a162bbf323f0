#include "common/base/text/short_name.h"

#include <ctype.h>

/* Template arguments of up to this many bytes say more than a gap, and take little more room. */
#define SHORT_ARGUMENTS 16

static bool is_word(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

static char *finish(struct bytes *text)
{
	vec_push(text, 0);
	return (char *)text->items;
}

static bool is_operator(const char *name, const char *at)
{
	return *at == 'o' && starts_with(at, "operator") && !is_word(at[strlen("operator")]) &&
	       (at == name || !is_word(at[-1]));
}

/* Passes one byte, or all of an arrow or an operator's name, whose brackets open and close nothing. */
static const char *next_token(const char *name, const char *at)
{
	static const char *const signs[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=",
					     ">=",  "->",  "()",  "[]",	 "<",  ">" };

	if (!is_operator(name, at))
		return at + (at[0] == '-' && at[1] == '>' ? 2 : 1);
	at += strlen("operator");
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (starts_with(at, signs[i]))
			return at + strlen(signs[i]);
	return at + strspn(at, "+-*/%^&|~!=,");
}

/* The bracket that closes the one at `open`, or NULL. Inside other brackets, < and > may be comparisons. */
static const char *find_close(const char *name, const char *open)
{
	size_t angles = 0, others = 0;

	for (const char *at = open; *at; at = next_token(name, at)) {
		if (strchr("([{", *at))
			others++;
		else if (strchr(")]}", *at) && !others--)
			return NULL;
		else if (!others && *at == '<' && (at == open || (!strchr("(=<", at[1]) || at[-1] != ')')))
			angles += at - open < 2 || at[-1] != '<' || at[-2] != ')';
		else if (!others && *at == '>' && !(at[-1] == ')' && at[1] == '='))
			angles--;
		if (!angles && !others)
			return at;
	}
	return NULL;
}

/* Rust's <T as Trait>::f and a::<impl T>::f are parts of a path, and Go has other uses for square brackets. */
static bool opens_arguments(const char *name, const char *at)
{
	if (*at == '[')
		return starts_with(at, "[go.shape.");
	if (*at != '<' || at == name || starts_with(at, "<impl "))
		return false;
	return at[-1] == ' ' ? at - name > 2 && at[-2] == '<' : is_word(at[-1]) || strchr(":])>+-*/%^|~!=", at[-1]);
}

static void put_with_gaps(struct bytes *out, const char *name, const char *at, const char *end, unsigned layers)
{
	while (at < end) {
		const char *close = opens_arguments(name, at) ? find_close(name, at) : at;

		if (!close || close >= end)
			break;
		if (close == at) {
			const char *next = MIN(next_token(name, at), end);

			bytes_append(out, at, (size_t)(next - at));
			at = next;
			continue;
		}
		vec_push(out, (uint8_t)*at);
		if (close - at - 1 <= SHORT_ARGUMENTS)
			bytes_append(out, at + 1, (size_t)(close - at - 1));
		else if (layers)
			put_with_gaps(out, name, at + 1, close, layers - 1);
		else
			bytes_append(out, NAME_GAP, strlen(NAME_GAP));
		vec_push(out, (uint8_t)*close);
		at = close + 1;
	}
	bytes_append(out, at, (size_t)(end - at));
}

/* Frees `text`. */
static char *replace_all(char *text, const char *old, const char *new)
{
	struct bytes out = { 0 };
	const char *rest = text;

	if (!strstr(text, old))
		return text;
	for (const char *at; (at = strstr(rest, old));) {
		bytes_append(&out, rest, (size_t)(at - rest));
		bytes_append(&out, new, strlen(new));
		rest = at + strlen(old);
		rest += starts_with(rest, " >"); /* the space only kept two brackets apart */
	}
	bytes_append(&out, rest, strlen(rest));
	free(text);
	return finish(&out);
}

static char *with_aliases(const char *name)
{
	static const char *const aliases[][2] = {
		{ "std::__cxx11::", "std::" },
		{ "std::__1::", "std::" },
		{ "std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string" },
		{ "std::basic_string<wchar_t, std::char_traits<wchar_t>, std::allocator<wchar_t> >", "std::wstring" },
		{ "std::basic_string_view<char, std::char_traits<char> >", "std::string_view" },
		{ "std::basic_ostream<char, std::char_traits<char> >", "std::ostream" },
		{ "std::basic_istream<char, std::char_traits<char> >", "std::istream" },
	};
	char *text = xstrdup(name);

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		text = replace_all(text, aliases[i][0], aliases[i][1]);
	return text;
}

/* Clang's hash of a static function's file has some forty digits. */
static void drop_unique_tag(char *name)
{
	char *tag = strstr(name, " [clone .__uniq.");
	const char *end = tag ? strchr(tag, ']') : NULL;

	if (end)
		memmove(tag, end + 1, strlen(end + 1) + 1);
}

char *name_shortened(const char *name, unsigned level)
{
	if (level == NAME_LEVELS - 1 || !strpbrk(name, "<["))
		return xstrdup(name);

	CLEANUP(freep) char *plain = with_aliases(name);
	struct bytes out = { 0 };

	if (level == NAME_LEVELS - 2)
		return TAKE(plain);
	drop_unique_tag(plain);
	put_with_gaps(&out, plain, plain, plain + strlen(plain), level);
	return finish(&out);
}

/* The parts of "void a::f<T>(int) const". Without parameters, all of it is the name. */
struct name_parts {
	const char *name, *parameters, *rest;
};

/* Go's main.(*T).f has no parameters, and those in f(int)::{lambda()#1} are not the function's own. */
static struct name_parts split_name(const char *name)
{
	struct name_parts parts = { name };
	bool is_past_type = false;

	for (const char *at = name; *at; at = next_token(name, at)) {
		is_past_type |= is_operator(name, at);
		if (*at == ' ' && !is_past_type)
			parts.name = at + 1;
		if (*at == ':' || (*at == '.' && at == parts.rest))
			parts.parameters = NULL;
		if (!strchr("<([{", *at))
			continue;

		const char *close = find_close(name, at);

		if (!close)
			return (struct name_parts){ name };
		if (*at == '(' && at > name && !strchr(" .:!", at[-1])) {
			parts.parameters = at;
			parts.rest = close + 1;
			is_past_type = true;
		}
		at = close;
	}
	return parts.parameters ? parts : (struct name_parts){ name };
}

/* What a report has added after the name stays, such as a file or " [new]". */
static char *name_alone(struct name_parts parts)
{
	static const char gap[] = "<" NAME_GAP ">";
	const char *rest = parts.rest + (starts_with(parts.rest, " const") ? strlen(" const") : 0);
	size_t length = (size_t)(parts.parameters - parts.name);

	while (starts_with(rest, " [clone ") && strchr(rest, ']'))
		rest = strchr(rest, ']') + 1;
	if (length > strlen(gap) && starts_with(parts.parameters - strlen(gap), gap))
		length -= strlen(gap);
	return xasprintf("%.*s%s", (int)length, parts.name, rest);
}

char *name_trimmed(const char *name, enum name_trim trim)
{
	const struct name_parts parts = trim ? split_name(name) : (struct name_parts){ name };

	if (!parts.parameters || trim == NAME_WITHOUT_RETURN_TYPE)
		return xstrdup(parts.name);

	const int length = (int)(parts.parameters - parts.name);

	if (trim == NAME_ALONE)
		return name_alone(parts);
	if (parts.rest - parts.parameters <= (int)strlen("(" NAME_GAP ")"))
		return xstrdup(parts.name);
	return xasprintf("%.*s(" NAME_GAP ")%s", length, parts.name, parts.rest);
}

/* Takes `form` over. */
static bool add_form(struct strings *forms, char *form)
{
	vec_each(other, forms) {
		if (streq(*other, form)) {
			free(form);
			return false;
		}
	}
	vec_push(forms, form);
	return true;
}

struct strings name_forms(const char *name)
{
	struct strings forms = { 0 };

	for (unsigned level = 0; level < NAME_LEVELS; level++) {
		if (!add_form(&forms, name_shortened(name, level)))
			continue;

		const char *shortened = *vec_last(&forms);

		for (enum name_trim trim = NAME_UNTRIMMED + 1; trim < NAME_TRIMS; trim++)
			add_form(&forms, name_trimmed(shortened, trim));
	}
	return forms;
}

bool name_form_fits(const char *form, const char *shown)
{
	const size_t length = strlen(shown), gap = strlen(NAME_GAP);

	if (length > gap && starts_with(shown, NAME_GAP))
		return ends_with(form, shown + gap);
	return length > gap && ends_with(shown, NAME_GAP) ? strncmp(form, shown, length - gap) == 0
							  : streq(form, shown);
}
