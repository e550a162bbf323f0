/* RFC 4180, one row for each function or region. */
#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "worker/coverage/deadcode_formats.h"
#include "worker/coverage/lines.h"

/* A spreadsheet would take a cell that begins with = + - or @ for a formula, so that byte is escaped like a control. */
static void write_cell(FILE *out, const char *raw)
{
	CLEANUP(freep) char *inert = text_inert(raw);
	const char *text = inert;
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

static void write_number(FILE *out, bool is_known, uint64_t number)
{
	if (is_known)
		fprintf(out, "%" PRIu64, number);
	fputc(',', out);
}

static void begin_row(FILE *out, const char *binary, const char *finding, const char *name, const char *file)
{
	write_cell(out, binary);
	write_cell(out, finding);
	write_cell(out, name);
	write_cell(out, file);
}

static void write_no_evidence(FILE *out, const char *binary)
{
	begin_row(out, binary, "no-evidence", "", "");
	fputs(",,,,,,,,\r\n", out);
}

/* `label` is NULL for the list of dead functions, whose weak ones have labels of their own. */
static void write_findings(FILE *out, const struct deadcode_report *report, enum finding_list list, const char *label)
{
	vec_each(finding, &report->lists[list]) {
		const struct verdict *verdict = finding_verdict(report, finding);
		const bool unseen = verdict->state == COVERAGE_UNSEEN;
		const char *own_label = !finding->weak ? "never-entered" : unseen ? "unseen" : "too-early";
		CLEANUP(freep) char *name = verdict_name(report->coverage, verdict);

		begin_row(out, report->path, label ?: own_label, name, verdict_file(report->coverage, verdict));
		write_number(out, verdict->function->line, verdict->function->line);
		write_number(out, true, verdict->size);
		write_cell(out, format_address(verdict->address).text);
		write_number(out, !unseen, (uint64_t)(verdict->watched_ns / NS_PER_SECOND));
		fprintf(out, "%s,%s,,,\r\n", finding->is_new ? "yes" : "", finding->shared_source ? "yes" : "");
	}
}

static void write_regions(FILE *out, const struct deadcode_report *report)
{
	const struct survey *survey = report->coverage->survey;

	vec_each(finding, &report->regions) {
		const struct dead_region *region = region_of(report->coverage, finding);
		const char *label = region->ends_in_error ? "error-path" : "dead-region";
		CLEANUP(freep) char *name = region_function_name(report->coverage, region);

		begin_row(out, report->path, finding->weak ? "too-early-region" : label, name,
			  survey_string(survey, region->file));
		fprintf(out, "%" PRIu32 ",%" PRIu64 ",,%" PRId64 ",%s,,%" PRIu32 ",", region->line, region->bytes,
			region->watched_ns / NS_PER_SECOND, finding->is_new ? "yes" : "", region->last_line);
		write_cell(out, survey_string(survey, region->guard_file));
		if (region->guard_line)
			fprintf(out, "%" PRIu32, region->guard_line);
		fputs("\r\n", out);
	}
}

static void write_changes(FILE *out, const struct deadcode_report *report, enum fate fate, const char *label)
{
	vec_each(function, &report->changes.lists[fate]) {
		begin_row(out, report->path, label, (*function)->name, (*function)->file);
		write_number(out, *(*function)->file, (*function)->line);
		fprintf(out, "%" PRIu64 ",,,,,,,\r\n", (*function)->size);
	}
}

void deadcode_write_csv(FILE *out, const struct review *review)
{
	fputs("binary,finding,name,file,line,bytes,address,watched_seconds,new,shared_source,"
	      "last_line,guard_file,guard_line\r\n",
	      out);
	if (!review->reports.count)
		write_no_evidence(out, "");
	vec_each(report, &review->reports) {
		if ((*report)->evidence.status != STATUS_SUFFICIENT)
			write_no_evidence(out, (*report)->path);
		write_findings(out, *report, LIST_DEAD, NULL);
		write_regions(out, *report);
		write_findings(out, *report, LIST_MAYBE_INLINED, "maybe-inlined");
		write_findings(out, *report, LIST_USED_ELSEWHERE, "used-elsewhere");
		write_findings(out, *report, LIST_INLINING_UNKNOWN, "inlining-unknown");
		write_changes(out, *report, FATE_REVIVED, "revived");
		write_changes(out, *report, FATE_GONE, "gone");
	}
}
