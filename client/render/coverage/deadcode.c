#include "client/render/coverage/deadcode.h"

#include <inttypes.h>

#include "client/deadcode/review.h"
#include "client/render/build_names.h"
#include "client/render/coverage/observed.h"
#include "client/render/labels.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

struct page {
	const struct terminal *terminal;
	FILE *out;
	size_t limit;
	uint64_t watched_ns; /* of the binary in hand */
};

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

static void print_totals(FILE *out, const json_t *binary)
{
	const json_t *totals = json_object_get(binary, "totals"), *by_state = json_object_get(binary, "states");
	const json_t *dead = json_object_get(totals, "dead");
	uint64_t all_bytes = json_get_count(binary, "text_bytes");

	if (deadcode_has_evidence(binary)) {
		fprintf(out, "%-15s", "Never entered");
		print_amount(out, dead);
		fprintf(out, ", %.1f%% of the code\n",
			100.0 * (double)json_get_count(dead, "bytes") / (double)MAX(all_bytes, 1));
	}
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

/* Names are never cut: they are for pasting into a search or an ignore file. */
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

static void print_rest(const struct page *page, size_t count)
{
	if (count > page->limit)
		fprintf(page->out, "  and %s more; --limit shows them\n", format_count(count - page->limit).text);
}

static void print_list(const struct page *page, const char *title, const json_t *list)
{
	if (!json_array_size(list))
		return;
	fprintf(page->out, "\n%s (%s):\n", title, format_count(json_array_size(list)).text);
	for (size_t i = 0; i < MIN(json_array_size(list), page->limit); i++) {
		const json_t *item = json_array_get(list, i);

		if (json_is_string(item))
			fprintf(page->out, "  %s\n", json_string_value(item));
		else
			print_function(page, item, true);
	}
	print_rest(page, json_array_size(list));
}

static void print_changes(const struct page *page, const json_t *binary)
{
	const json_t *changes = json_object_get(binary, "changes");
	size_t undecided = json_array_size(json_object_get(changes, "undecided")), i;
	json_auto_t *added = json_array();
	json_t *function;

	json_array_foreach(json_object_get(binary, "functions"), i, function)
		if (json_get_bool(function, "new"))
			json_array_append(added, function);
	print_list(page, "Came back to life since the baseline", json_object_get(changes, "revived"));
	print_list(page, "New since the baseline", added);
	print_list(page, "Gone from the binary since the baseline", json_object_get(changes, "gone"));
	if (undecided)
		fprintf(page->out, "\nIn the baseline, but now neither known to run nor known not to: %s\n",
			format_count(undecided).text);
}

static size_t member_at(const json_t *file, size_t i)
{
	return (size_t)json_integer_value(json_array_get(json_object_get(file, "members"), i));
}

static void print_heading(FILE *out, const char *before, const char *name, const json_t *amount)
{
	fprintf(out, "%s%s: ", before, name);
	print_amount(out, amount);
	fputc('\n', out);
}

/* Functions are ranked, so those within the limit are the largest. */
static void print_group(const struct page *page, const json_t *group, const json_t *functions)
{
	const char *name = json_get_text(group, "name");
	const char *nameless = streq(json_get_text(group, "kind"), "directory") ? "./" : "(no file or namespace)";
	bool opened = false;
	json_t *file;
	size_t i;

	json_array_foreach(json_object_get(group, "files"), i, file) {
		size_t count = json_array_size(json_object_get(file, "members"));

		if (member_at(file, 0) >= page->limit)
			continue;
		if (!opened)
			print_heading(page->out, "\n", *name ? name : nameless, group);
		opened = true;
		if (*json_get_text(file, "name"))
			print_heading(page->out, "  ", text_basename(json_get_text(file, "name")), file);
		for (size_t j = 0; j < count && member_at(file, j) < page->limit; j++)
			print_function(page, json_array_get(functions, member_at(file, j)), false);
	}
}

static void print_binary(const struct page *page, const json_t *binary)
{
	const json_t *functions = json_object_get(binary, "functions");
	CLEANUP(freep) char *build = build_label(binary);
	json_t *group;
	size_t i;

	fprintf(page->out, "%s%s%s\n", json_get_text(binary, "path"), *build ? ", build " : "", build);
	observed_print(page->terminal, json_object_get(binary, "observed"));
	fputc('\n', page->out);
	if (!deadcode_has_evidence(binary))
		fputs("NO EVIDENCE: this report cannot say which code is dead.\n", page->out);
	print_totals(page->out, binary);
	print_changes(page, binary);
	print_list(page, "Files in which nothing ran", json_object_get(binary, "silent_files"));
	json_array_foreach(json_object_get(binary, "groups"), i, group)
		print_group(page, group, functions);
	print_rest(page, json_array_size(functions));
	print_list(page, "Not entered, but may have been inlined; check their callers by hand",
		   json_object_get(binary, "maybe_inlined"));
	print_list(page, "Not entered here, but other programs have the source",
		   json_object_get(binary, "used_elsewhere"));
	print_list(page, "Machine code that was never entered; its source may have run inlined",
		   json_object_get(binary, "inlining_unknown"));
	if (json_array_size(json_object_get(binary, "inlining_unknown")))
		terminal_print_wrapped(page->terminal, DEADCODE_SUPPLY_SYMBOLS, 0);
	fputc('\n', page->out);
}

void deadcode_print(const struct terminal *terminal, const json_t *report, size_t limit)
{
	struct page page = { terminal, terminal->out, limit };
	const json_t *news = json_object_get(report, "news");
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(report, "binaries"), i, item) {
		page.watched_ns = json_get_count(json_object_get(item, "observed"), "watched_ns");
		print_binary(&page, item);
	}
	json_array_foreach(news, i, item)
		terminal_print_wrapped(page.terminal, json_string_value(item), 0);
	if (!json_array_size(news))
		terminal_print_wrapped(page.terminal,
				       json_object_get(report, "missing") ? "Nothing has changed since the baseline."
									  : "No dead code to report.",
				       0);
}
