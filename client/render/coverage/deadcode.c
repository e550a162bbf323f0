#include "client/render/coverage/deadcode.h"

#include <inttypes.h>

#include "client/render/build_names.h"
#include "client/render/coverage/observed.h"
#include "client/render/coverage/overview.h"
#include "client/render/coverage/source.h"
#include "client/render/coverage/startup.h"
#include "client/render/labels.h"
#include "common/base/text/text.h"

#define PROGRAMS_IN_DETAIL 3

struct page {
	const struct terminal *terminal;
	FILE *out;
	const char *source_root;
	uint64_t watched_ns; /* of the binary in hand */
};

const char *deadcode_symbols_advice(const json_t *binary)
{
	if (json_get_bool(json_object_get(binary, "observed"), "needs_binary"))
		return "To judge their source, give `profctl symbols` the binary too, stripped or not.";
	return "To judge their source, build all of the program with -g. Then install its debug package, or give "
	       "`profctl symbols` the unstripped file, or the binary and its debug file.";
}

static bool has_evidence(const json_t *binary)
{
	return streq(json_get_text(json_object_get(binary, "evidence"), "status"), "sufficient");
}

static void print_amount(FILE *out, const json_t *amount)
{
	uint64_t count = json_get_count(amount, "functions");

	fprintf(out, "%s in %s function%s", size_label(amount, "bytes").text, format_count(count).text,
		count == 1 ? "" : "s");
}

static void print_total(FILE *out, const char *title, const json_t *amount, const char *remark)
{
	if (!json_get_count(amount, "functions"))
		return;
	fprintf(out, "%-15s", title);
	print_amount(out, amount);
	fprintf(out, "%s\n", remark);
}

static void print_region_totals(FILE *out, const json_t *totals)
{
	const uint64_t lines = json_get_count(totals, "lines"), regions = json_get_count(totals, "regions");

	if (!regions)
		return;
	fprintf(out, "%-15s%s line%s in %s region%s", "Dead regions", format_count(lines).text, lines == 1 ? "" : "s",
		format_count(regions).text, regions == 1 ? "" : "s");
	if (json_get_count(totals, "error_paths"))
		fprintf(out, ", %s of them on error paths", count_label(totals, "error_paths").text);
	fputc('\n', out);
}

static void print_totals(FILE *out, const json_t *binary)
{
	const json_t *totals = json_object_get(binary, "totals"), *by_state = json_object_get(binary, "states");
	const json_t *dead = json_object_get(totals, "dead");
	uint64_t all_bytes = json_get_count(binary, "text_bytes");

	if (has_evidence(binary)) {
		fprintf(out, "%-15s", "Never entered");
		print_amount(out, dead);
		fprintf(out, ", %.1f%% of the code\n",
			100.0 * (double)json_get_count(dead, "bytes") / (double)MAX(all_bytes, 1));
	}
	print_region_totals(out, json_object_get(binary, "region_totals"));
	print_total(out, "Ignored", json_object_get(totals, "ignored"), "");
	print_total(out, "Used elsewhere", json_object_get(totals, "used_elsewhere"),
		    ", whose source other programs have");
	print_total(out, "No debug info", json_object_get(totals, "inlining_unknown"),
		    ", whose source may have run inlined");
	print_total(out, "Too early", json_object_get(binary, "pending"), ", not entered so far");
	print_total(out, "Executed", json_object_get(by_state, "executed"), "");
	print_total(out, "Inlined", json_object_get(by_state, "inlined"), ", which may have run inside others");
	print_total(out, "Unseen", json_object_get(by_state, "unseen"), ", with no evidence either way");
	print_total(out, "Unwatchable", json_object_get(by_state, "unwatchable"), "");
}

static const char *describe_use(const char *use)
{
	return streq(use, "ran") ? "ran" : streq(use, "too-early") ? "not watched long enough" : "may have run";
}

/* Names are never cut to a width: they are for pasting into a search or an ignore file. */
static void print_function(const struct page *page, const json_t *function, bool whole_path)
{
	uint64_t watched_ns = json_get_count(function, "watched_ns");
	FILE *out = page->out;
	const char *file = json_get_text(function, "file");

	fprintf(out, "  %9s B  %s", count_label(function, "size").text, json_get_text(function, "name"));
	if (*file)
		fprintf(out, "  %s:%" PRIu64, whole_path ? file : text_basename(file),
			json_get_count(function, "line"));
	if (watched_ns && watched_ns < page->watched_ns / 10 * 9)
		fprintf(out, "  [watched for %s]", format_duration((int64_t)watched_ns).text);
	if (json_get_bool(function, "shared_source"))
		fputs("  [keep the source: other code from this line ran or may have]", out);
	if (json_object_get(function, "elsewhere"))
		fprintf(out, "  [%s in %s]", describe_use(json_get_text(function, "elsewhere")),
			json_get_text(function, "program"));
	if (json_get_bool(function, "weak") && !json_get_bool(function, "maybe"))
		fputs(streq(json_get_text(function, "state"), "unseen") ? "  [weak: only unseen]"
									: "  [weak: not watched long enough]",
		      out);
	fputc('\n', out);
}

/* How many items of a list were beyond the limit. */
static uint64_t count_omitted(const json_t *object, const char *key)
{
	CLEANUP(freep) char *omitted_key = xasprintf("%s_omitted", key);

	return json_get_count(object, omitted_key);
}

static uint64_t count_all(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key)) + count_omitted(object, key);
}

static void print_rest(const struct page *page, const json_t *object, const char *key)
{
	if (count_omitted(object, key))
		fprintf(page->out, "  and %s more; --limit shows them\n",
			format_count(count_omitted(object, key)).text);
}

static void print_list(const struct page *page, const char *title, const json_t *object, const char *key)
{
	if (!count_all(object, key))
		return;
	fprintf(page->out, "\n%s (%s):\n", title, format_count(count_all(object, key)).text);
	json_each(item, json_object_get(object, key)) {
		if (json_is_string(item))
			fprintf(page->out, "  %s\n", json_string_value(item));
		else
			print_function(page, item, true);
	}
	print_rest(page, object, key);
}

static void print_changes(const struct page *page, const json_t *binary)
{
	const json_t *changes = json_object_get(binary, "changes");
	uint64_t undecided = count_all(changes, "undecided");

	print_list(page, "Came back to life since the baseline", changes, "revived");
	print_list(page, "New since the baseline", changes, "added");
	print_list(page, "Gone from the binary since the baseline", changes, "gone");
	if (undecided)
		fprintf(page->out, "\nIn the baseline, but now neither known to run nor known not to: %s\n",
			format_count(undecided).text);
}

static void print_heading(FILE *out, const char *before, const char *name, const json_t *amount)
{
	fprintf(out, "%s%s: ", before, name);
	print_amount(out, amount);
	fputc('\n', out);
}

static void print_group(const struct page *page, const json_t *group, const json_t *functions)
{
	const char *name = json_get_text(group, "name");
	const char *nameless = streq(json_get_text(group, "kind"), "directory") ? "./" : "(no file or namespace)";

	print_heading(page->out, "\n", *name ? name : nameless, group);
	json_each(file, json_object_get(group, "files")) {
		if (*json_get_text(file, "name"))
			print_heading(page->out, "  ", text_basename(json_get_text(file, "name")), file);
		json_each(member, json_object_get(file, "members"))
			print_function(page, json_array_get(functions, (size_t)json_integer_value(member)), false);
	}
}

static void print_binary(const struct page *page, const json_t *binary)
{
	const json_t *functions = json_object_get(binary, "functions");
	CLEANUP(freep) char *build = build_label(binary);

	fprintf(page->out, "%s%s%s\n", json_get_text(binary, "path"), *build ? ", build " : "", build);
	observed_print(page->terminal, json_object_get(binary, "observed"));
	fputc('\n', page->out);
	if (!has_evidence(binary))
		fputs("NO EVIDENCE: this report cannot say which code is dead.\n", page->out);
	print_totals(page->out, binary);
	print_changes(page, binary);
	cuts_print(page->terminal, binary);
	print_list(page, "Files in which nothing ran", binary, "silent_files");
	json_each(group, json_object_get(binary, "groups"))
		print_group(page, group, functions);
	print_rest(page, binary, "functions");
	if (json_get_count(binary, "repeats"))
		fprintf(page->out, "\nFunctions and regions that it shares with the programs above: %s more\n",
			count_label(binary, "repeats").text);
	regions_print(page->terminal, binary, page->source_root);
	startup_print(page->out, binary);
	print_list(page, "Not entered, but may have been inlined; check their callers by hand", binary,
		   "maybe_inlined");
	print_list(page, "Not entered here, but other programs have the source", binary, "used_elsewhere");
	print_list(page, "Machine code that was never entered; its source may have run inlined", binary,
		   "inlining_unknown");
	if (count_all(binary, "inlining_unknown"))
		terminal_print_wrapped(page->terminal, deadcode_symbols_advice(binary), 0);
	fputc('\n', page->out);
}

void deadcode_print(const struct terminal *terminal, const json_t *report, const char *source_root, bool detailed)
{
	struct page page = { terminal, terminal->out, source_root };
	const json_t *news = json_object_get(report, "news");

	const json_t *binaries = json_object_get(report, "binaries");

	overview_print(terminal, report);
	if (!detailed && json_array_size(binaries) > PROGRAMS_IN_DETAIL) {
		terminal_print_wrapped(terminal,
				       "To see the functions of one program, add --binary. For those of every program, "
				       "add --limit or --all.",
				       0);
		fputc('\n', page.out);
		binaries = NULL;
	}
	json_each(item, binaries) {
		page.watched_ns = json_get_count(json_object_get(item, "observed"), "watched_ns");
		print_binary(&page, item);
	}
	json_each(item, news)
		terminal_print_wrapped(page.terminal, json_string_value(item), 0);
	if (!json_array_size(news))
		terminal_print_wrapped(page.terminal,
				       json_object_get(report, "missing") ? "Nothing has changed since the baseline."
									  : "No dead code to report.",
				       0);
}
