#include "worker/gates/diagnostics.h"

#include <ctype.h>
#include <inttypes.h>

#include "analysis/coverage/source_path.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "worker/coverage/lines.h"

static const struct {
	const char *id, *level, *description;
} rules[RULES] = {
	[RULE_DEAD_FUNCTION] = { "dead-function", "warning", "A function was never entered while it was watched." },
	[RULE_DEAD_REGION] = { "dead-region", "note", "Some lines of a function never ran while it was watched." },
	[RULE_REMOVED_RAN] = { "removed-code-ran", "error", "The diff removes code that ran." },
	[RULE_REMOVED_UNKNOWN] = { "removed-code-unknown", "warning", "The diff removes code that may have run." },
	[RULE_OTHER_SOURCE] = { "other-source", "error", "The diff is not against the source of the build." },
};

void diagnostics_clear(struct diagnostics *diagnostics)
{
	vec_each(item, &diagnostics->list) {
		free(item->file);
		free(item->subject);
		free(item->message);
	}
	vec_clear(&diagnostics->list);
	strings_clear(&diagnostics->problems);
	strings_clear(&diagnostics->caveats);
}

/* The length of the directory that holds all of a program's own source files with absolute paths. */
static size_t common_directory(const struct coverage *coverage, const char **ret)
{
	size_t length = 0;

	*ret = NULL;
	vec_each(verdict, &coverage->verdicts) {
		const char *file = verdict_file(coverage, verdict);

		if (*file != '/' || source_is_of_toolchain(file))
			continue;
		if (!*ret)
			length = (size_t)(text_basename(*ret = file) - file);
		while (strncmp(*ret, file, length) != 0 || (*ret)[length - 1] != '/')
			length--;
	}
	return length;
}

static void add_report(const struct review *review, const struct deadcode_report *report, struct diagnostics *out)
{
	const struct coverage *coverage = report->coverage;
	const char *top;
	const size_t top_length = common_directory(coverage, &top), first = out->list.count;

	vec_each(finding, &report->lists[LIST_DEAD]) {
		const struct verdict *verdict = finding_verdict(report, finding);
		const struct surveyed_function *function = verdict->function;
		CLEANUP(freep) char *name = verdict_name(coverage, verdict);

		if (!function->file || !function->line)
			out->unplaced++;
		else if (!finding->shared_source)
			vec_push(&out->list,
				 { RULE_DEAD_FUNCTION, xstrdup(verdict_file(coverage, verdict)), function->line,
				   function->last_line, deadcode_source_name(report, verdict),
				   finding->weak ? xasprintf("%s was not seen to run, but the evidence is weak", name)
						 : xasprintf("%s was never entered in %s of watching", name,
							     format_duration(verdict->watched_ns).text),
				   finding->weak });
	}
	vec_each(finding, &report->regions) {
		const struct dead_region *region = region_of(coverage, finding);
		char *name = region_function_name(coverage, region);

		vec_push(&out->list,
			 { RULE_DEAD_REGION, xstrdup(survey_string(coverage->survey, region->file)), region->line,
			   region->last_line, name,
			   xasprintf("%u line%s of %s never ran in %s of watching%s%s", region->lines,
				     region->lines == 1 ? "" : "s", name, format_duration(region->watched_ns).text,
				     region->ends_in_error ? ", on an error path" : "",
				     finding->weak ? "; the evidence is weak" : ""),
			   finding->weak });
	}
	for (size_t i = first; i < out->list.count; i++) {
		CLEANUP(freep) char *file = out->list.items[i].file;
		const char *relative = scope_relative(&report->scope, file);

		out->list.items[i].file =
			relative ? text_unescape(relative)
				 : xstrdup(top && !strncmp(file, top, top_length) ? file + top_length : file);
	}
	if (report->evidence.status != STATUS_SUFFICIENT && !review->sufficient)
		vec_push(&out->problems, xasprintf("No evidence for %s. %s", report->path, report->evidence.message));
	vec_each(caveat, &coverage->observed.caveats)
		vec_push(&out->caveats, xasprintf("%s: %s", report->path, *caveat));
}

struct diagnostics diagnostics_of(const struct review *review)
{
	struct diagnostics diagnostics = { 0 };

	vec_each(report, &review->reports)
		add_report(review, *report, &diagnostics);
	if (!review->reports.count)
		vec_push(&diagnostics.problems, xstrdup(review->unmatched ?: "There is no evidence to report on."));
	return diagnostics;
}

static int compare_places(const struct diagnostic *a, const struct diagnostic *b)
{
	return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line) ?: COMPARE(a->rule, b->rule) ?: strcmp(a->subject, b->subject);
}

static int compare_diagnostics(const void *left, const void *right)
{
	const struct diagnostic *a = left, *b = right;

	return compare_places(a, b) ?: COMPARE(b->is_weak, a->is_weak) ?: strcmp(a->message, b->message);
}

static const char *level_of(const struct diagnostic *item)
{
	return item->is_weak ? "note" : rules[item->rule].level;
}

static void write_line(FILE *out, const struct diagnostic *item)
{
	CLEANUP(freep) char *file = text_inert(item->file), *message = text_inert(item->message);

	fprintf(out, "%s:%u: %s: %s [%s]\n", file, MAX(item->line, 1), level_of(item), message, rules[item->rule].id);
}

static json_t *describe_uri(const char *path)
{
	CLEANUP(freep) char *uri = xcalloc(3 * strlen(path) + sizeof("file://"), 1);
	char *end = stpcpy(uri, *path == '/' ? "file://" : "");

	for (const unsigned char *at = (const unsigned char *)path; *at; at++)
		end += sprintf(end, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
	return json_pack("{ss ss*}", "uri", uri, "uriBaseId", *path == '/' ? NULL : "%SRCROOT%");
}

/* In a message, square brackets make a link, and braces a placeholder. */
static json_t *describe_message(const char *raw)
{
	CLEANUP(freep) char *inert = text_inert(raw), *text = xcalloc(2 * strlen(inert) + 1, 1);
	char *end = text;

	for (const char *at = inert; *at; *end++ = *at++)
		if (strchr("[]{}", *at))
			*end++ = *(strchr("[]", *at) ? "\\" : at);
	return json_pack("{ss}", "text", text);
}

/* `seen` counts the earlier ones with each key, such as the regions of one function. */
static json_t *describe_result(const struct diagnostic *item, json_t *seen)
{
	CLEANUP(freep) char *key = xasprintf("%s\n%s\n%s", rules[item->rule].id, item->file, item->subject);
	const uint64_t ordinal = json_get_count(seen, key) + 1;
	json_t *region = item->line ? json_pack("{so so}", "startLine", json_count(item->line), "endLine",
						json_count(MAX(item->line, item->last_line)))
				    : NULL;

	json_put(seen, key, json_count(ordinal));
	return json_pack("{ss si ss so s[{s{so so*}}] s{so}}", "ruleId", rules[item->rule].id, "ruleIndex", item->rule,
			 "level", level_of(item), "message", describe_message(item->message), "locations",
			 "physicalLocation", "artifactLocation", describe_uri(item->file), "region", region,
			 "partialFingerprints", "profd/v1",
			 json_textf("%016" PRIx64 ":%" PRIu64, hash_text(key), ordinal));
}

static void add_notifications(json_t *list, const char *level, const struct strings *texts)
{
	vec_each(text, texts)
		json_array_append_new(list, json_pack("{ss so}", "level", level, "message", describe_message(*text)));
}

/* Leaves the list of results open. */
static void open_sarif(struct json_writer *writer, const struct diagnostics *diagnostics)
{
	json_t *described = json_array(), *notifications = json_array();

	for (enum rule rule = 0; rule < RULES; rule++)
		json_array_append_new(described, json_pack("{ss s{ss} s{ss}}", "id", rules[rule].id, "shortDescription",
							   "text", rules[rule].description, "defaultConfiguration",
							   "level", rules[rule].level));
	add_notifications(notifications, "error", &diagnostics->problems);
	add_notifications(notifications, "warning", &diagnostics->caveats);
	json_write_open(writer, NULL, '{');
	json_write(writer, "version", json_text("2.1.0"));
	json_write_open(writer, "runs", '[');
	json_write_open(writer, NULL, '{');
	json_write_members(writer,
			   json_pack("{s{s{ss ss so}} s[{sb so}]}", "tool", "driver", "name", "profd", "version",
				     PROFD_VERSION, "rules", described, "invocations", "executionSuccessful",
				     !diagnostics->problems.count, "toolExecutionNotifications", notifications));
	json_write_open(writer, "results", '[');
}

void diagnostics_write(FILE *out, const char *format, struct diagnostics *diagnostics)
{
	const bool is_sarif = streq(format, "sarif");
	struct json_writer writer = { out };
	json_auto_t *seen = json_object();

	vec_sort(&diagnostics->list, compare_diagnostics);
	if (is_sarif)
		open_sarif(&writer, diagnostics);
	vec_each(item, &diagnostics->list) {
		if (item > diagnostics->list.items && !compare_places(item - 1, item))
			continue;
		if (is_sarif)
			json_write(&writer, NULL, describe_result(item, seen));
		else
			write_line(out, item);
	}
	if (is_sarif)
		fputs("]}]}\n", out);
}
