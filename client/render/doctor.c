#include "client/render/doctor.h"

#define INDENT 9

/* A command between backticks is to be pasted, so a line may break before it but not inside it. */
static void print_remedy(const struct terminal *terminal, const char *remedy)
{
	const size_t indent = (size_t)fprintf(terminal->out, "%*sremedy: ", INDENT, "");
	size_t column = indent;

	for (const char *word = remedy, *end; *word; word = end + strspn(end, " ")) {
		bool quoted = false;

		for (end = word; *end && (quoted || *end != ' '); end++)
			quoted ^= *end == '`';

		CLEANUP(freep) char *piece = xstrndup(word, (size_t)(end - word));
		const size_t width = terminal_width(piece);

		if (column > indent && column + 1 + width > terminal->columns) {
			fprintf(terminal->out, "\n%*s", (int)indent, "");
			column = indent;
		}
		fprintf(terminal->out, "%s%s", column > indent ? " " : "", piece);
		column += (column > indent) + width;
	}
	fputc('\n', terminal->out);
}

static const char *colour_of(const char *status)
{
	if (streq(status, "ok"))
		return "\033[32m";
	return streq(status, "warning") ? "\033[33m" : "\033[1;31m";
}

void doctor_print(const struct terminal *terminal, const json_t *result)
{
	json_each(check, json_object_get(result, "checks")) {
		const char *status = json_get_text(check, "status"), *remedy = json_get_text(check, "remedy");

		fprintf(terminal->out, "%s%-*s%s", terminal->colour ? colour_of(status) : "", INDENT, status,
			terminal->colour ? "\033[0m" : "");
		terminal_print_wrapped(terminal, json_get_text(check, "message"), INDENT);
		if (*remedy)
			print_remedy(terminal, remedy);
	}
}
