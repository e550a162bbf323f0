#include "client/render/check.h"

#include <inttypes.h>

#include "client/render/build_names.h"
#include "common/base/text/short_name.h"

/* A host has hundreds of binaries, and many of them the same note. */
#define MAX_NOTES_OF_A_KIND 3

void check_print_summary(FILE *out, const json_t *summary)
{
	const uint64_t blocks = json_get_count(summary, "blocks");

	fprintf(out,
		"Total functions: %" PRIu64 "\nMaximum function count: %s\nMaximum internal block count: %s\n"
		"Total number of blocks: %" PRIu64 "\nTotal count: %s\nDetailed summary:\n",
		json_get_count(summary, "functions"), json_get_text(summary, "max_function_count"),
		json_get_text(summary, "max_internal_count"), blocks, json_get_text(summary, "total_count"));
	json_each(row, json_object_get(summary, "cutoffs")) {
		const uint64_t taken = json_get_count(row, "blocks");

		/* In single precision, so that the last digit is llvm-profdata's. */
		fprintf(out, "%" PRIu64 " blocks (%.2f%%) with count >= %s account for %.6g%% of the total counts.\n",
			taken, (double)(100.F * (float)taken / (float)MAX(blocks, 1)), json_get_text(row, "min_count"),
			(double)json_get_count(row, "cutoff") / 1e4);
	}
}

static void print_field(const struct terminal *terminal, const char *label, const char *text)
{
	if (*text)
		terminal_print_paragraph(terminal, label, 12, "%s", text);
}

static void print_finding(const struct terminal *terminal, const json_t *finding)
{
	const char *severity = json_get_text(finding, "severity");
	const char *colour = streq(severity, "error")	  ? "\033[1;31m"
			     : streq(severity, "warning") ? "\033[1;33m"
							  : "\033[1m";
	CLEANUP(freep)
	char *evidence = name_shortened(json_get_text(finding, "evidence"), 0); /* it may name a function */

	fprintf(terminal->out, "\n%s%s%s: %s\n", terminal->colour ? colour : "", severity,
		terminal->colour ? "\033[0m" : "", json_get_text(finding, "id"));
	print_field(terminal, "  binary", json_get_text(finding, "binary"));
	print_field(terminal, "  file", json_get_text(finding, "file"));
	print_field(terminal, "  found", json_get_text(finding, "message"));
	print_field(terminal, "  evidence", evidence);
	if (!streq(json_get_text(finding, "id"), "not-checked"))
		print_field(terminal, "  remedy", json_get_text(finding, "remedy"));
}

static void print_verdict(FILE *out, const json_t *result)
{
	static const char *const names[] = { "error", "warning", "note" };
	const size_t allowed = json_array_size(json_object_get(result, "allowed"));

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint64_t count = json_get_count(json_object_get(result, "severities"), names[i]);

		fprintf(out, "%s%" PRIu64 " %s%s", i ? ", " : "\n", count, names[i], count == 1 ? "" : "s");
	}
	if (allowed)
		fprintf(out, "; %zu silenced by --allow", allowed);
	fputs(".\n", out);
}

void check_print_findings(const struct terminal *terminal, const json_t *result)
{
	json_auto_t *notes = json_object();
	const char *id;
	json_t *value;

	json_each(finding, json_object_get(result, "findings")) {
		const bool is_note = streq(json_get_text(finding, "severity"), "note");

		id = json_get_text(finding, "id");
		if (is_note)
			json_put(notes, id, json_count(json_get_count(notes, id) + 1));
		if (!is_note || json_get_count(notes, id) <= MAX_NOTES_OF_A_KIND)
			print_finding(terminal, finding);
	}
	json_object_foreach(notes, id, value)
		if (json_integer_value(value) > MAX_NOTES_OF_A_KIND)
			fprintf(terminal->out, "\nnote: %s, %lld more times; --json lists them all\n", id,
				json_integer_value(value) - MAX_NOTES_OF_A_KIND);
	print_verdict(terminal->out, result);
}

void check_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *binaries = json_object_get(result, "binaries"), *first = json_array_get(binaries, 0);
	const json_t *summary = json_object_get(first, "summary");

	terminal_print_basis(terminal, result);
	if (first) {
		CLEANUP(freep) char *title = build_title(first);

		fprintf(terminal->out, "\n%s: %s of its %s\n", title,
			streq(json_get_text(summary, "source"), "ip") ? "samples" : "execution counts",
			json_get_text(summary, "unit"));
		check_print_summary(terminal->out, summary);
	}
	if (json_array_size(binaries) > 1)
		fprintf(terminal->out, "All %zu binaries were examined; --binary shows the summary of another.\n",
			json_array_size(binaries));
	check_print_findings(terminal, result);
}

void check_print_files(const struct terminal *terminal, const json_t *result)
{
	json_each_at(i, file, json_object_get(result, "files")) {
		const bool is_read = !json_object_get(file, "error");

		fprintf(terminal->out, "%s%s (%s)\n", i ? "\n" : "", json_get_text(file, "name"),
			is_read ? json_get_text(file, "format") : "not checked");
		if (is_read)
			check_print_summary(terminal->out, json_object_get(file, "summary"));
	}
	check_print_findings(terminal, result);
}
