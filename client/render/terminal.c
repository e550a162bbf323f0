#include "client/render/terminal.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "client/render/labels.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

#define DEFAULT_COLUMNS 100
#define DEFAULT_ROWS 50
#define MAX_DIMENSION 1000

/* 0 if the variable is unset or makes no sense. */
static unsigned dimension_from(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t value;

	return text && parse_number(text, 1, UINT16_MAX, &value, NULL) >= 0 ? (unsigned)value : 0;
}

struct terminal terminal_for(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR"), *type = getenv("TERM");
	bool tty = isatty(fileno(out));
	struct winsize size = { 0 };

	if (tty && ioctl(fileno(out), TIOCGWINSZ, &size) < 0)
		size = (struct winsize){ 0 };

	unsigned columns = size.ws_col ? size.ws_col : dimension_from("COLUMNS");
	unsigned rows = size.ws_row ? size.ws_row : dimension_from("LINES");

	return (struct terminal){
		.out = out,
		.columns = columns ? MIN(columns, MAX_DIMENSION) : DEFAULT_COLUMNS,
		.rows = rows ? MIN(rows, MAX_DIMENSION) : DEFAULT_ROWS,
		.bounded = columns > 0,
		.colour = tty && !(no_colour && *no_colour) && !(type && streq(type, "dumb")),
	};
}

void terminal_write_data(FILE *out, const char *data, size_t size)
{
	if (!isatty(fileno(out))) {
		fwrite(data, 1, size, out);
		return;
	}
	for (size_t start = 0, end; start < size; start = end + 1) {
		for (end = start; end < size && data[end] && data[end] != '\n' && data[end] != '\t';)
			end++;

		CLEANUP(freep) char *raw = xstrndup(data + start, end - start), *inert = text_inert(raw);

		fputs(inert, out);
		if (end < size && data[end])
			fputc(data[end], out);
		else if (end < size)
			fputs("\\x00", out);
	}
}

/* Our text is UTF-8 whatever the user's locale is. Without such a locale every character counts as one column. */
static size_t wide_columns(wchar_t character)
{
	static locale_t utf8;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	if (!utf8)
		return 1;

	locale_t previous = uselocale(utf8);
	int columns = wcwidth(character);

	uselocale(previous);
	return columns < 0 ? 1 : (size_t)columns;
}

/* Passes one character and returns its width. */
static size_t take_character(const char **text)
{
	unsigned char lead = (unsigned char)*(*text)++;

	if (lead < 0xc0)
		return 1;

	unsigned following = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
	unsigned character = lead & (0x3fU >> following);

	for (; following && (**text & 0xc0) == 0x80; following--)
		character = character << 6 | (*(*text)++ & 0x3fU);
	return wide_columns((wchar_t)character);
}

static size_t span_width(const char *text, const char *end)
{
	size_t width = 0;

	while (text < end)
		width += take_character(&text);
	return width;
}

size_t terminal_width(const char *text)
{
	return span_width(text, text + strlen(text));
}

size_t terminal_print_cut(FILE *out, const char *text, size_t width, bool keep_end)
{
	size_t used = terminal_width(text);

	if (used <= width) {
		fputs(text, out);
		return used;
	}

	size_t dots = MIN(width, 3), room = width - dots;

	if (keep_end) {
		while (used > room)
			used -= take_character(&text);
		fprintf(out, "%.*s%s", (int)dots, "...", text);
		return used + dots;
	}

	const char *end = text;

	for (used = 0;;) {
		const char *next = end;
		size_t columns = take_character(&next);

		if (used + columns > room)
			break;
		used += columns;
		end = next;
	}
	fprintf(out, "%.*s%.*s", (int)(end - text), text, (int)dots, "...");
	return used + dots;
}

void terminal_print_wrapped(const struct terminal *terminal, const char *text, size_t indent)
{
	size_t column = indent;

	while (*text) {
		const char *word = text + strspn(text, " "), *end = strchrnul(word, ' ');

		if (column > indent && column + span_width(text, end) > terminal->columns) {
			if (word == end)
				break;
			fprintf(terminal->out, "\n%*s", (int)indent, "");
			column = indent;
			text = word;
		}
		fwrite(text, 1, (size_t)(end - text), terminal->out);
		column += span_width(text, end);
		text = end;
	}
	fputc('\n', terminal->out);
}

void terminal_print_paragraph(const struct terminal *terminal, const char *label, size_t indent, const char *format,
			      ...)
{
	va_list arguments;

	va_start(arguments, format);
	CLEANUP(freep) char *text = xvasprintf(format, arguments);
	va_end(arguments);
	fprintf(terminal->out, "%-*s", (int)indent, label);
	terminal_print_wrapped(terminal, text, indent);
}

static void append_accounting(char **text, const json_t *basis)
{
	static const struct {
		const char *key, *words;
	} parts[] = {
		{ "kernel", "in the kernel" },	{ "anonymous", "in anonymous memory" },
		{ "unmapped", "unmapped" },	{ "lost", "lost" },
		{ "dropped", "dropped" },	{ "throttled", "times throttled" },
		{ "filtered", "filtered out" },
	};
	const char *separator = "; ";

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		uint64_t count = json_get_count(basis, parts[i].key);

		if (!count)
			continue;
		text_append(text, "%s%s %s", separator, format_count(count).text, parts[i].words);
		separator = ", ";
	}
}

void terminal_print_basis(const struct terminal *terminal, const json_t *result)
{
	const json_t *basis = json_object_get(result, "basis");
	uint64_t samples = json_get_count(basis, "samples");
	double frequency = json_get_real(basis, "frequency_hz"), seconds = json_get_real(basis, "seconds");
	CLEANUP(freep) char *text = NULL;

	if (!basis)
		return;
	if (samples)
		text_append(&text, "%s %s sample%s", format_count(samples).text, json_get_text(basis, "event"),
			    samples == 1 ? "" : "s");
	else
		text_append(&text, "Branch records only (event %s)", json_get_text(basis, "event"));
	if (samples && streq(json_get_text(basis, "mode"), "branches"))
		text_append(&text, " with branch records");
	if (frequency > 0)
		text_append(&text, " at %.0f Hz", frequency);
	if (seconds > 0)
		text_append(&text, " over %s", format_duration((int64_t)(MIN(seconds, 9e9) * 1e9)).text);
	if (*json_get_text(basis, "until"))
		text_append(&text, " to %s", json_get_text(basis, "until"));
	if (cpu_column_of(basis).key)
		text_append(&text, "; %s%s CPU seconds", json_get_bool(basis, "cpu_estimated") ? "about " : "",
			    cores_label(basis, "cpu_seconds").text);
	if (json_is_number(json_object_get(basis, "cores")))
		text_append(&text, ", %s cores", cores_label(basis, "cores").text);
	append_accounting(&text, basis);

	/* What does not fit on one line reads best broken where the accounting starts. */
	char *rest = terminal_width(text) > terminal->columns ? strstr(text, "; ") : NULL;

	if (rest)
		rest[1] = '\0';
	terminal_print_wrapped(terminal, text, 0);
	if (rest)
		terminal_print_wrapped(terminal, rest + 2, 0);
}

void terminal_print_weighting(const struct terminal *terminal, const json_t *result)
{
	if (json_get_bool(result, "weighted"))
		terminal_print_wrapped(terminal,
				       "The sampling period varied: shares are weighted by it, counts are not.", 0);
}
