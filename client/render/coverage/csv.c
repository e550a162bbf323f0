/* RFC 4180, one row for each function. */
#include <inttypes.h>

#include "client/deadcode/review.h"
#include "client/render/coverage/deadcode.h"

/* A spreadsheet would take a cell that begins with = + - or @ for a formula, so that byte is escaped like a control. */
static void write_cell(FILE *out, const char *text)
{
	bool quoted = strpbrk(text, "\",; ") != NULL;

	if (quoted)
		fputc('"', out);
	if (*text && strchr("=+-@ ", *text))
		fprintf(out, "\\x%02x", (unsigned char)*text++);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	fputs(quoted ? "\"," : ",", out);
}

static void write_number(FILE *out, const json_t *function, const char *key, uint64_t unit)
{
	if (json_object_get(function, key))
		fprintf(out, "%" PRIu64, json_get_count(function, key) / unit);
	fputc(',', out);
}

static void write_row(FILE *out, const json_t *binary, const char *finding, const json_t *function)
{
	write_cell(out, json_get_text(binary, "path"));
	write_cell(out, finding);
	write_cell(out, json_get_text(function, "name"));
	write_cell(out, json_get_text(function, "file"));
	write_number(out, function, "line", 1);
	write_number(out, function, "size", 1);
	write_cell(out, json_get_text(function, "address"));
	write_number(out, function, "watched_ns", NS_PER_SECOND);
	write_cell(out, json_get_bool(function, "new") ? "yes" : "");
	fputs(json_get_bool(function, "shared_source") ? "yes\r\n" : "\r\n", out);
}

static void write_rows(FILE *out, const json_t *binary, const char *finding, const json_t *functions)
{
	for (size_t i = 0; i < json_array_size(functions); i++)
		write_row(out, binary, finding, json_array_get(functions, i));
}

static const char *finding_of(const json_t *function)
{
	if (!json_get_bool(function, "weak"))
		return "never-entered";
	return streq(json_get_text(function, "state"), "unseen") ? "unseen" : "too-early";
}

void deadcode_write_csv(FILE *out, const json_t *report)
{
	const json_t *binaries = json_object_get(report, "binaries");
	json_t *binary, *function;
	size_t i, j;

	fputs("binary,finding,name,file,line,bytes,address,watched_seconds,new,shared_source\r\n", out);
	if (!json_array_size(binaries))
		write_row(out, NULL, "no-evidence", NULL);
	json_array_foreach(binaries, i, binary) {
		const json_t *changes = json_object_get(binary, "changes");

		if (!deadcode_has_evidence(binary))
			write_row(out, binary, "no-evidence", NULL);
		json_array_foreach(json_object_get(binary, "functions"), j, function)
			write_row(out, binary, finding_of(function), function);
		write_rows(out, binary, "maybe-inlined", json_object_get(binary, "maybe_inlined"));
		write_rows(out, binary, "used-elsewhere", json_object_get(binary, "used_elsewhere"));
		write_rows(out, binary, "inlining-unknown", json_object_get(binary, "inlining_unknown"));
		write_rows(out, binary, "revived", json_object_get(changes, "revived"));
		write_rows(out, binary, "gone", json_object_get(changes, "gone"));
	}
}
