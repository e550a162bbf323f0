/* lcov's tracefile. It knows only "ran" and "did not", so every function and line that is in between is left out. */
#include <ctype.h>
#include <inttypes.h>

#include "common/base/text/text.h"
#include "worker/coverage/deadcode_formats.h"
#include "worker/coverage/lines.h"

struct record {
	const char *file;
	char *name; /* NULL for a line that starts no function */
	uint64_t line;
	uint64_t last_line; /* of a function or region that the report lists, or else 0 */
	bool ran;
};

DEFINE_VEC(records, struct record)

static int compare_records(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	int by_place = strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);

	return by_place ?: COMPARE(b->ran, a->ran) ?: COMPARE(b->last_line, a->last_line) ?: strcmp(a->name ?: "", b->name ?: "");
}

static bool add_record(struct records *records, const struct deadcode_report *report, const struct verdict *verdict)
{
	const char *file = verdict_file(report->coverage, verdict);

	if (!*file || !verdict->function->line)
		return false;

	const bool ran = verdict->state == COVERAGE_EXECUTED;

	vec_push(records, { file, deadcode_source_name(report, verdict), verdict->function->line,
			    ran ? 0 : MAX(verdict->function->line, verdict->function->last_line), ran });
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
	CLEANUP(freep) char *path = text_inert(records->file);
	uint64_t previous = 0, listed_until = 0;
	size_t functions = 0, functions_hit = 0, lines = 0, lines_hit = 0;

	fputs("TN:\nSF:", out);
	write_name(out, path, "_./+-~@:=,%#()[] \\");
	for (size_t i = 0; i < count; i++) {
		if (!records[i].name)
			continue;
		fprintf(out, "FN:%" PRIu64 ",", records[i].line);
		write_name(out, records[i].name, in_names);
	}
	for (size_t i = 0; i < count; i++) {
		if (!records[i].name)
			continue;
		functions++;
		fprintf(out, "FNDA:%d,", records[i].ran);
		write_name(out, records[i].name, in_names);
		functions_hit += records[i].ran;
	}
	fprintf(out, "FNF:%zu\nFNH:%zu\n", functions, functions_hit);
	for (size_t i = 0; i < count; i++) {
		/* A line that never ran may still be ignored, too young, or in use in another program. */
		listed_until = MAX(listed_until, records[i].last_line);
		if (records[i].line == previous || (!records[i].ran && records[i].line > listed_until))
			continue;
		previous = records[i].line;
		fprintf(out, "DA:%" PRIu64 ",%d\n", records[i].line, records[i].ran);
		lines++;
		lines_hit += records[i].ran;
	}
	fprintf(out, "LF:%zu\nLH:%zu\nend_of_record\n", lines, lines_hit);
}

static void add_lines(struct records *records, const struct deadcode_report *report)
{
	const struct coverage *coverage = report->coverage;

	vec_each(finding, &report->regions) {
		const struct dead_region *region = region_of(coverage, finding);

		if (!finding->weak)
			vec_push(records, { survey_string(coverage->survey, region->file), NULL, region->line,
					    region->last_line });
	}
	vec_each(line, &coverage->lines.lines)
		if (line->file && line->line &&
		    scope_has(&report->scope, survey_string(coverage->survey, line->file)) &&
		    (line->state == COVERAGE_EXECUTED || line->state == COVERAGE_NEVER_ENTERED))
			vec_push(records, { survey_string(coverage->survey, line->file), NULL, line->line, 0,
					    line->state == COVERAGE_EXECUTED });
}

static size_t write_binary(FILE *out, const struct deadcode_report *report)
{
	CLEANUP(records_clear) struct records records = { 0 };
	size_t unplaced = 0;

	vec_each(finding, &report->lists[LIST_DEAD])
		if (!finding->weak && !finding->shared_source)
			unplaced += !add_record(&records, report, finding_verdict(report, finding));
	vec_each(verdict, &report->coverage->verdicts)
		if (verdict->state == COVERAGE_EXECUTED &&
		    scope_has(&report->scope, verdict_file(report->coverage, verdict)))
			add_record(&records, report, verdict);
	add_lines(&records, report);
	vec_sort(&records, compare_records);
	for (size_t start = 0, end = 0; start < records.count; start = end) {
		while (end < records.count && streq(records.items[end].file, records.items[start].file))
			end++;
		write_file(out, records.items + start, end - start);
	}
	vec_each(record, &records)
		free(record->name);
	return unplaced;
}

size_t deadcode_write_lcov(FILE *out, const struct review *review)
{
	size_t unplaced = 0;

	/* Without evidence only what ran would be left, which would read as full coverage. */
	vec_each(report, &review->reports)
		if ((*report)->evidence.status == STATUS_SUFFICIENT)
			unplaced += write_binary(out, *report);
	return unplaced;
}
