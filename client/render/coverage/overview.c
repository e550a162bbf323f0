#include "client/render/coverage/overview.h"

#include <inttypes.h>

#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define PROGRAMS_SHOWN 10
#define CUTS_SHOWN 5
#define SITES_SHOWN 3

/* A binary, or one of its cuts. */
struct ranked {
	const json_t *binary, *cut;
	uint64_t bytes;
	size_t position;
};

DEFINE_VEC(ranking, struct ranked)

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return COMPARE(json_get_bool(a->cut, "ends_in_error"), json_get_bool(b->cut, "ends_in_error"))
		       ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->position, b->position);
}

static const json_t *dead_of(const json_t *binary)
{
	return json_object_get(json_object_get(binary, "totals"), "dead");
}

static void print_programs(const struct terminal *terminal, const struct ranking *programs)
{
	static const struct column columns[] = {
		{ "DEAD", COLUMN_NUMBER },    { "FUNCTIONS", COLUMN_NUMBER }, { "REGIONS", COLUMN_NUMBER },
		{ "WATCHED", COLUMN_NUMBER }, { "BLIND", COLUMN_NUMBER },     { "EVIDENCE", COLUMN_WORD },
		{ "PROGRAM", COLUMN_PATH },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	vec_each(program, programs) {
		const json_t *binary = program->binary, *observed = json_object_get(binary, "observed");
		const json_t *regions = json_object_get(binary, "region_totals");
		const char *status = json_get_text(json_object_get(binary, "evidence"), "status");
		const bool known = streq(status, "sufficient");

		if (program - programs->items == PROGRAMS_SHOWN)
			break;
		table_add(&table, "%s", known ? size_label(dead_of(binary), "bytes").text : "?");
		table_add(&table, "%s", known ? count_label(dead_of(binary), "functions").text : "?");
		table_add(&table, "%s", regions && known ? count_label(regions, "regions").text : "-");
		table_add(&table, "%s", duration_label(observed, "watched_ns").text);
		table_add(&table, "%s",
			  json_get_count(observed, "blind_ns") ? duration_label(observed, "blind_ns").text : "-");
		table_add(&table, "%s", status);
		table_add(&table, "%s", json_get_text(binary, "path"));
	}
	table_print(terminal, &table);
	if (programs->count > PROGRAMS_SHOWN)
		fprintf(terminal->out, "and %zu more; --binary with a glob narrows the list, and --json has all\n",
			programs->count - PROGRAMS_SHOWN);
}

/* Each place once, since a table has a site for each function that it names. */
static struct strings describe_sites(const json_t *cut)
{
	CLEANUP(map_clear) struct map seen = { 0 };
	struct strings places = { 0 };

	json_each(site, json_object_get(cut, "sites")) {
		const char *file = text_basename(json_get_text(site, "file"));
		CLEANUP(freep)
		char *text = xasprintf("%s%s", streq(json_get_text(site, "kind"), "export") ? "the export of " : "",
				       json_get_text(site, "holder"));

		if (*file)
			text_append(&text, " at %s:%" PRIu64, file, json_get_count(site, "line"));
		if (!map_put(&seen, hash_text(text), site))
			vec_push(&places, TAKE(text));
	}
	return places;
}

static void print_largest_cuts(const struct terminal *terminal, const struct ranking *cuts, bool names_program)
{
	static const struct column columns[] = {
		{ "CUT", COLUMN_WORD },	    { "SIZE", COLUMN_NUMBER },	{ "FUNCTIONS", COLUMN_NUMBER },
		{ "KIND", COLUMN_WORD },    { "LARGEST", COLUMN_NAME }, { "KEPT BY", COLUMN_NAME },
		{ "PROGRAM", COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	CLEANUP(map_clear) struct map shown = { 0 };

	table.column_count -= !names_program;
	vec_each(each, cuts) {
		const json_t *cut = each->cut;
		const json_t *functions = json_object_get(cut, "functions");

		if (shown.count == CUTS_SHOWN || map_put(&shown, hash_text(json_get_text(cut, "id")), each))
			continue;

		CLEANUP(strings_clear) struct strings places = describe_sites(cut);

		if (places.count > 1)
			text_append(places.items, " and %s more", format_count(places.count - 1).text);
		table_add(&table, "%s", json_get_text(cut, "id"));
		table_add(&table, "%s", size_label(cut, "bytes").text);
		table_add(&table, "%s", format_count(json_array_size(functions)).text);
		table_add(&table, "%s", json_get_text(cut, "kind"));
		table_add(&table, "%s", json_string_value(json_array_get(functions, 0)) ?: "");
		table_add(&table, "%s", places.count ? *places.items : "nothing");
		if (names_program)
			table_add(&table, "%s", text_basename(json_get_text(each->binary, "path")));
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
}

void overview_print(const struct terminal *terminal, const json_t *report)
{
	CLEANUP(ranking_clear) struct ranking programs = { 0 }, cuts = { 0 };

	json_each_at(i, binary, json_object_get(report, "binaries")) {
		vec_push(&programs, { binary, NULL, json_get_count(dead_of(binary), "bytes"), i });
		json_each_at(j, cut, json_object_get(binary, "cuts"))
			vec_push(&cuts, { binary, cut, json_get_count(cut, "bytes"), j << 24 | i });
	}
	if (!programs.count)
		return;
	vec_sort(&programs, compare_ranked);
	vec_sort(&cuts, compare_ranked);
	print_programs(terminal, &programs);
	if (cuts.count)
		print_largest_cuts(terminal, &cuts, programs.count > 1);
	fputc('\n', terminal->out);
}

static void print_cut(FILE *out, const json_t *cut)
{
	const json_t *functions = json_object_get(cut, "functions");

	fprintf(out, "  %9s B  %s  %s: %s", count_label(cut, "bytes").text, json_get_text(cut, "id"),
		json_get_text(cut, "kind"), json_string_value(json_array_get(functions, 0)) ?: "");
	if (json_array_size(functions) > 1)
		fprintf(out, " and %s more", format_count(json_array_size(functions) - 1).text);
	if (json_array_size(json_object_get(cut, "needs")))
		fputs("  [only together with other cuts]", out);
	fputs(json_get_bool(cut, "ends_in_error") ? "  [error path]\n" : "\n", out);

	CLEANUP(strings_clear) struct strings places = describe_sites(cut);

	for (size_t i = 0; i < MIN(places.count, SITES_SHOWN); i++)
		fprintf(out, "%15skept by %s\n", "", places.items[i]);
	if (places.count > SITES_SHOWN)
		fprintf(out, "%15sand %s more\n", "", format_count(places.count - SITES_SHOWN).text);
}

void cuts_print(const struct terminal *terminal, const json_t *binary)
{
	const json_t *cuts = json_object_get(binary, "cuts");
	const uint64_t omitted = json_get_count(binary, "cuts_omitted");

	if (*json_get_text(binary, "cuts_problem")) {
		fputc('\n', terminal->out);
		terminal_print_wrapped(terminal, json_get_text(binary, "cuts_problem"), 0);
	}
	if (json_array_size(cuts) + omitted)
		fprintf(terminal->out, "\nCuts (%s):\n", format_count(json_array_size(cuts) + omitted).text);
	json_each(cut, cuts)
		print_cut(terminal->out, cut);
	if (omitted)
		fprintf(terminal->out, "  and %s more; --limit shows them\n", format_count(omitted).text);
}
