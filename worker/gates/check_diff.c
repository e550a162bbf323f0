#include "worker/gates/check_diff.h"

#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "worker/coverage/output.h"
#include "worker/gates/diagnostics.h"
#include "worker/gates/runs.h"

static const char *const outcome_names[OUTCOMES] = {
	[OUTCOME_NEVER_RAN] = "never-ran", [OUTCOME_NO_EVIDENCE] = "no-evidence", [OUTCOME_RAN] = "ran"
};

struct check {
	struct deletion deletion;
	struct runs *runs; /* by removal */
	struct diagnostics diagnostics;
	uint64_t lines[OUTCOMES];
};

static void check_clear(struct check *check)
{
	for (size_t i = 0; i < check->deletion.removals.count; i++)
		strings_clear(&check->runs[i].hosts);
	free(check->runs);
	deletion_clear(&check->deletion);
	diagnostics_clear(&check->diagnostics);
}

static char *function_of(const struct line_outcome *judged)
{
	return judged->function ? verdict_name(judged->report->coverage, judged->function) : NULL;
}

static void tell_runs(char **text, const struct line_outcome *judged, const struct runs *runs)
{
	text_append(text, " ran in %s", judged->elsewhere ?: judged->report->path);
	vec_each(host, &runs->hosts)
		text_append(text, "%s%s", host == runs->hosts.items ? " on " : ", ", *host);
	if (runs->host_count > runs->hosts.count)
		text_append(text, " and %s more hosts", format_count(runs->host_count - runs->hosts.count).text);
	if (runs->when.kinds)
		text_append(text, ", last seen %s", format_time(runs->when.last_ns).text);
}

static void add_diagnostic(struct check *check, const struct removal *removal, const struct runs *runs)
{
	const struct line_outcome *judged = &removal->judged;
	const bool ran = judged->outcome == OUTCOME_RAN;
	char *name = function_of(judged), *text = xstrdup(ran ? "" : "no evidence for ");

	if (!judged->is_whole)
		text_append(&text, "%u removed line%s%s", removal->lines, removal->lines == 1 ? "" : "s",
			    name ? " of " : "");
	text_append(&text, "%s%s", judged->is_whole ? "the removed function " : "", name ?: "");
	if (ran)
		tell_runs(&text, judged, runs);
	else
		text_append(&text, ": %s", judged->reason);
	vec_push(&check->diagnostics.list,
		 { ran ? RULE_REMOVED_RAN : RULE_REMOVED_UNKNOWN, xstrdup(removal->file->path), removal->line,
		   removal->last_line, name ?: xstrdup(""), text });
}

static void sum_up(struct check *check, const struct review *review)
{
	struct diagnostics *diagnostics = &check->diagnostics;
	CLEANUP(map_clear) struct map programs = { 0 };
	bool has_evidence = false;

	vec_each(removal, &check->deletion.removals) {
		const struct deadcode_report *report = removal->judged.report;

		check->lines[removal->judged.outcome] += removal->lines;
		if (removal->judged.outcome != OUTCOME_NEVER_RAN)
			add_diagnostic(check, removal, &check->runs[removal - check->deletion.removals.items]);
		else if (!map_put(&programs, (uintptr_t)report, check))
			review_tell_trust(report, &diagnostics->caveats);
	}
	vec_each(misfit, &check->deletion.misfits)
		vec_push(&diagnostics->list,
			 { RULE_OTHER_SOURCE, xstrdup(misfit->file->path), misfit->line, 0, xstrdup(""),
			   xasprintf("%s was built from another text of this file", misfit->program) });
	if (check->deletion.misfits.count)
		vec_push(&diagnostics->problems,
			 xstrdup("The diff is against other source than the build's. Make it against "
				 "the commit that is deployed, or name that build with --binary."));
	vec_each(report, &review->reports)
		has_evidence |=
			(*report)->coverage->survey->has_dwarf && (*report)->evidence.status != STATUS_NOT_WATCHED;
	if (!has_evidence)
		vec_push(&diagnostics->problems,
			 review->unmatched ? xasprintf("Nothing is selected: %s.", review->unmatched)
					   : xstrdup("No selected program was watched and has debug information. See "
						     "`profctl watch` and `profctl symbols`."));
}

static json_t *describe_removal(const struct removal *removal, const struct runs *runs)
{
	const struct line_outcome *judged = &removal->judged;
	CLEANUP(freep) char *name = function_of(judged);
	json_t *object =
		json_pack("{so so so so ss so* sb ss* so*}", "file", json_text(removal->file->path), "line",
			  json_count(removal->line), "last_line", json_count(removal->last_line), "lines",
			  json_count(removal->lines), "outcome", outcome_names[judged->outcome], "function",
			  name ? json_text(name) : NULL, "whole", judged->is_whole, "reason", judged->reason, "program",
			  judged->report ? json_text(judged->elsewhere ?: judged->report->path) : NULL);

	if (runs->when.kinds)
		json_object_update_new(object,
				       json_pack("{so so so so}", "first_ns", json_integer(runs->when.first_ns),
						 "last_ns", json_integer(runs->when.last_ns), "hosts",
						 json_texts(&runs->hosts), "host_count", json_count(runs->host_count)));
	return object;
}

static void write_json(struct json_writer *writer, const struct check *check, bool with_lists)
{
	json_t *lines = json_object();

	for (enum outcome outcome = OUTCOME_NEVER_RAN; outcome < OUTCOMES; outcome++)
		json_put(lines, outcome_names[outcome], json_count(check->lines[outcome]));
	json_write_members(writer, json_pack("{ss so so so}", "report", "check-diff", "lines", lines, "problems",
					     json_texts(&check->diagnostics.problems), "trust",
					     json_texts(&check->diagnostics.caveats)));
	if (!with_lists)
		return;
	json_write_open(writer, "removals", '[');
	vec_each(removal, &check->deletion.removals)
		json_write(writer, NULL,
			   describe_removal(removal, &check->runs[removal - check->deletion.removals.items]));
	json_write_close(writer, ']');
	json_write_open(writer, "other_source", '[');
	vec_each(misfit, &check->deletion.misfits)
		json_write(writer, NULL,
			   json_pack("{so so so}", "file", json_text(misfit->file->path), "line",
				     json_count(misfit->line), "program", json_text(misfit->program)));
	json_write_close(writer, ']');
}

int check_diff_answer(struct query *query, const char *host, const struct review *review,
		      const struct unified_diff *diff, const char *format, struct error *err)
{
	CLEANUP(check_clear)
	struct check check = { deletion_judge(diff, review->reports.items, review->reports.count,
					      review->settings.min_watched_ns) };
	struct json_writer file = { 0 };

	check.runs = xcalloc(check.deletion.removals.count + 1, sizeof(*check.runs));
	vec_each(report, &review->reports)
		if (runs_find(query->store, host, *report, &check.deletion, check.runs, err) < 0)
			return err->code;
	sum_up(&check, review);
	write_json(&query->reply, &check, !format);
	if (!format)
		return 0;
	if (report_file_open(query, &file.out, err) < 0)
		return err->code;
	if (streq(format, "json")) {
		json_write_open(&file, NULL, '{');
		write_json(&file, &check, true);
		report_file_end_json(query, &file);
	} else {
		diagnostics_write(file.out, format, &check.diagnostics);
	}
	return report_file_close(file.out, err);
}
