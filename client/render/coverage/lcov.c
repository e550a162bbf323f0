/* lcov's tracefile. It knows only "ran" and "did not", so every function that is in between is left out. */
#include <ctype.h>
#include <inttypes.h>

#include "client/deadcode/review.h"
#include "client/render/coverage/deadcode.h"

struct record {
	const char *file, *name;
	uint64_t line;
	bool ran;
};

DEFINE_VEC(records, struct record)

static int compare_records(const void *left, const void *right)
{
	const struct record *a = left, *b = right;
	int order = strcmp(a->file, b->file);

	order = order ? order : COMPARE(a->line, b->line);
	order = order ? order : COMPARE(b->ran, a->ran);
	return order ? order : strcmp(a->name, b->name);
}

static bool add_record(struct records *records, const json_t *function, bool ran)
{
	struct record record = { json_get_text(function, "file"), json_get_text(function, "source_name"),
				 json_get_count(function, "line"), ran };

	if (!*record.file || !record.line)
		return false;
	vec_push(records, record);
	return true;
}

/* Commas end a field, and genhtml copies some names into its pages and its commands as they are. */
static void write_name(FILE *out, const char *text, const char *allowed)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (isalnum(*at) || *at >= 0x80 || strchr(allowed, *at))
			fputc(*at, out);
		else
			fprintf(out, "\\x%02x", *at);
	}
	fputc('\n', out);
}

static void write_file(FILE *out, const struct record *records, size_t count)
{
	static const char in_names[] = "_.$@\\";
	size_t functions_hit = 0, lines = 0, lines_hit = 0;

	fputs("TN:\nSF:", out);
	write_name(out, records->file, "_./+-~@:=,%#()[] \\");
	for (size_t i = 0; i < count; i++) {
		fprintf(out, "FN:%" PRIu64 ",", records[i].line);
		write_name(out, records[i].name, in_names);
	}
	for (size_t i = 0; i < count; i++) {
		fprintf(out, "FNDA:%d,", records[i].ran);
		write_name(out, records[i].name, in_names);
		functions_hit += records[i].ran;
	}
	fprintf(out, "FNF:%zu\nFNH:%zu\n", count, functions_hit);
	for (size_t i = 0; i < count; i++) {
		if (i && records[i].line == records[i - 1].line)
			continue;
		fprintf(out, "DA:%" PRIu64 ",%d\n", records[i].line, records[i].ran);
		lines++;
		lines_hit += records[i].ran;
	}
	fprintf(out, "LF:%zu\nLH:%zu\nend_of_record\n", lines, lines_hit);
}

static size_t write_binary(FILE *out, const json_t *binary)
{
	CLEANUP(records_clear) struct records records = { 0 };
	size_t i, unplaced = 0;
	json_t *function;

	json_array_foreach(json_object_get(binary, "functions"), i, function)
		if (!json_get_bool(function, "weak") && !json_get_bool(function, "shared_source"))
			unplaced += !add_record(&records, function, false);
	json_array_foreach(json_object_get(binary, "others"), i, function)
		if (streq(json_get_text(function, "state"), "executed"))
			add_record(&records, function, true);
	vec_sort(&records, compare_records);
	for (size_t start = 0, end = 0; start < records.count; start = end) {
		while (end < records.count && streq(records.items[end].file, records.items[start].file))
			end++;
		write_file(out, records.items + start, end - start);
	}
	return unplaced;
}

size_t deadcode_write_lcov(FILE *out, const json_t *report)
{
	size_t i, unplaced = 0;
	json_t *binary;

	/* Without evidence only what ran would be left, which would read as full coverage. */
	json_array_foreach(json_object_get(report, "binaries"), i, binary)
		if (deadcode_has_evidence(binary))
			unplaced += write_binary(out, binary);
	return unplaced;
}
