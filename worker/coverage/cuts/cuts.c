#include "worker/coverage/cuts/cuts.h"

#include "analysis/binary/demangle.h"
#include "worker/coverage/describe.h"

/* The most namesakes that --why explains. */
#define WHY_MAX 20

static const char *const kind_names[CUT_KINDS] = {
	[CUT_UNREFERENCED] = "unreferenced",
	[CUT_EXPORT] = "export",
	[CUT_CALL] = "call",
	[CUT_VTABLE] = "vtable",
	[CUT_TABLE] = "table",
};

static json_t *describe_name(const struct survey *survey, uint32_t linked)
{
	CLEANUP(freep) char *name = demangle(survey_string(survey, linked));

	return json_text(*name ? name : "a function without a symbol");
}

/* Returns the object. */
static json_t *put_place(json_t *object, const struct survey *survey, uint32_t file, uint32_t line)
{
	if (file) {
		json_put(object, "file", json_text(survey_string(survey, file)));
		json_put(object, "line", json_count(line));
	}
	return object;
}

static json_t *describe_sites(const struct survey *survey, const struct cut_sites *sites)
{
	json_t *list = json_array();

	vec_each(site, sites)
		json_array_append_new(list, put_place(json_pack("{ss so so}", "kind", kind_names[site->kind], "holder",
								describe_name(survey, site->holder), "target",
								describe_name(survey, site->target)),
						      survey, site->file, site->line));
	return list;
}

static json_t *describe_cut(const struct coverage *coverage, const struct cut *cut)
{
	const struct survey *survey = coverage->survey;
	json_t *functions = json_array(), *files = json_array(), *objects = json_array(), *inlined = json_array();
	json_t *needs = json_array();

	vec_each(position, &cut->functions) {
		CLEANUP(freep) char *name = verdict_name(coverage, &coverage->verdicts.items[*position]);

		json_array_append_new(functions, json_text(name));
	}
	vec_each(file, &cut->files)
		json_array_append_new(files, json_text(survey_string(survey, *file)));
	vec_each(position, &cut->holders) {
		const struct holder *holder = &survey->references.holders.items[*position];

		json_array_append_new(holder->kind == HOLDER_INLINED ? inlined : objects,
				      put_place(json_pack("{so}", "name", describe_name(survey, holder->name)), survey,
						holder->file, holder->line));
	}
	vec_each(needed, &cut->needs)
		json_array_append_new(needs, json_text((*needed)->id));
	return json_pack("{ss ss so so sb so so so so so so}", "id", cut->id, "kind", kind_names[cut->kind], "bytes",
			 json_count(cut->bytes), "lines", json_count(cut->lines), "ends_in_error", cut->ends_in_error,
			 "sites", describe_sites(survey, &cut->sites), "functions", functions, "files", files,
			 "objects", objects, "inlined", inlined, "needs", needs);
}

void cuts_write(struct json_writer *writer, const struct deadcode_report *report, uint64_t limit)
{
	const struct cuts *cuts = &report->cuts;

	if (!report->coverage->survey->references.is_known && report->totals[LIST_DEAD].functions)
		json_write(
			writer, "cuts_problem",
			json_text("There are no cuts, because this build's references were not stored. Give `profctl "
				  "symbols` the binary, or watch it again."));
	json_write(writer, "cut_totals",
		   json_pack("{so so}", "cuts", json_count(cuts->count), "bytes", json_count(cuts->bytes)));
	if (cuts->count > limit)
		json_write(writer, "cuts_omitted", json_count(cuts->count - limit));
	json_write_open(writer, "cuts", '[');
	for (size_t i = 0; i < MIN(cuts->count, limit); i++)
		json_write(writer, NULL, describe_cut(report->coverage, cuts->items[i]));
	json_write_close(writer, ']');
}

/* As it is linked or shown. Its parameters and its scope may be left out. */
static bool has_name(const struct coverage *coverage, const struct verdict *verdict, const char *wanted)
{
	CLEANUP(strings_clear) struct strings names = verdict_aliases(coverage, verdict);

	vec_push(&names, verdict_name(coverage, verdict));
	vec_push(&names, xstrdup(survey_string(coverage->survey, verdict->function->name)));
	vec_each(name, &names) {
		const char *at = strstr(*name, wanted);

		for (; at && *wanted; at = strstr(at + 1, wanted))
			if ((at == *name || strchr(": ", at[-1])) && strchr("(<[", at[strlen(wanted)]))
				return true;
	}
	return false;
}

void cuts_write_why(struct json_writer *writer, const struct deadcode_report *report, const char *name)
{
	const struct coverage *coverage = report->coverage;
	CLEANUP(positions_clear) struct positions found = { 0 };
	struct cut_sites chains[WHY_MAX] = { 0 };

	for (uint32_t i = 0; i < coverage->verdicts.count; i++)
		if (has_name(coverage, &coverage->verdicts.items[i], name))
			vec_push(&found, i);
	if (found.count > WHY_MAX)
		json_write(writer, "why_omitted", json_count(found.count - WHY_MAX));
	found.count = MIN(found.count, WHY_MAX);
	cuts_why(coverage, report->roles, &found, chains);
	json_write_open(writer, "why", '[');
	for (size_t i = 0; i < found.count; i++) {
		const struct cut *cut = report->cuts.of[found.items[i]];
		json_t *object = verdict_describe(coverage, &coverage->verdicts.items[found.items[i]]);

		json_put(object, "listed", json_boolean(report->roles[found.items[i]] == ROLE_DEAD));
		if (coverage->survey->references.is_known)
			json_put(object, "chain", describe_sites(coverage->survey, &chains[i]));
		if (cut)
			json_put(object, "cut", describe_cut(coverage, cut));
		json_write(writer, NULL, object);
		cut_sites_clear(&chains[i]);
	}
	json_write_close(writer, ']');
}
