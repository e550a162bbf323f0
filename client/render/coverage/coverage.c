#include "client/render/coverage/coverage.h"

#include "client/render/build_names.h"
#include "client/render/coverage/observed.h"
#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/base/text/text.h"

/* In the order of the totals. A group without a heading has no list of its own. */
static const struct group {
	const char *key, *label, *heading, *detail;
} groups[] = {
	{ "executed", "executed", "Executed", "EVIDENCE" },
	{ "cold", "  of those, cold", "Executed, but cold", "EVIDENCE" },
	{ "never-entered", "never-entered", "Never entered", "WATCHED" },
	{ "inlining-unknown", "  of those, inlining unknown", NULL, NULL },
	{ "inlined", "inlined", "Inlined", "WHY" },
	{ "maybe-inlined", "  of those, may have been", NULL, NULL },
	{ "unseen", "unseen", "Unseen", "WHY" },
	{ "unwatchable", "unwatchable", "Unwatchable", "WHY" },
	{ "all", "all", NULL, NULL },
};

static void add_share(struct table *table, uint64_t part, uint64_t all)
{
	table_add(table, "%.1f%%", 100.0 * (double)part / (double)MAX(all, 1));
}

static void print_totals(const struct terminal *terminal, const json_t *binary)
{
	static const struct column columns[] = {
		{ "STATE", COLUMN_WORD },   { "FUNCTIONS", COLUMN_NUMBER }, { "SHARE", COLUMN_NUMBER },
		{ "BYTES", COLUMN_NUMBER }, { "SHARE", COLUMN_NUMBER },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *totals = json_object_get(binary, "totals"), *all = json_object_get(totals, "all");
	uint64_t text_bytes = json_get_count(binary, "text_bytes"), known_bytes = json_get_count(all, "bytes");

	for (const struct group *group = groups; group < groups + ARRAY_SIZE(groups); group++) {
		const json_t *total = json_object_get(totals, group->key);

		if (!total || (!group->heading && !json_get_count(total, "functions")))
			continue;
		table_add(&table, "%s", group->label);
		table_add(&table, "%s", count_label(total, "functions").text);
		add_share(&table, json_get_count(total, "functions"), json_get_count(all, "functions"));
		table_add(&table, "%s", count_label(total, "bytes").text);
		add_share(&table, json_get_count(total, "bytes"), text_bytes);
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
	if (text_bytes > known_bytes)
		fprintf(terminal->out, "Of %s bytes of code, %s are in no known function.\n",
			format_count(text_bytes).text, format_count(text_bytes - known_bytes).text);
}

static void print_line_totals(const struct terminal *terminal, const json_t *totals)
{
	static const struct column columns[] = {
		{ "STATE", COLUMN_WORD },
		{ "BLOCKS", COLUMN_NUMBER },
		{ "LINES", COLUMN_NUMBER },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	for (const struct group *group = groups; group < groups + ARRAY_SIZE(groups); group++) {
		const json_t *total = json_object_get(totals, group->key);

		if (!total)
			continue;
		table_add(&table, "%s", group->label);
		table_add(&table, "%s", count_label(total, "blocks").text);
		table_add(&table, "%s", count_label(total, "lines").text);
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
}

static void add_detail(struct table *table, const json_t *function)
{
	uint64_t samples = json_get_count(function, "samples");
	const char *kind = json_string_value(json_array_get(json_object_get(function, "evidence"), 0));

	if (json_object_get(function, "reason"))
		table_add(table, "%s", json_get_text(function, "reason"));
	else if (!kind)
		table_add(table, "%s%s", duration_label(function, "watched_ns").text,
			  json_get_bool(function, "inlining_unknown") ? ", inlining unknown" : "");
	else
		table_add(table, "%s%s%s%s, %slast seen %s", samples ? format_count(samples).text : "",
			  samples ? " " : "", kind, samples > 1 ? "s" : "",
			  json_get_bool(function, "startup_only") ? "start-up only, " : "",
			  format_time((int64_t)json_get_count(function, "last_ns")).text);
}

static void add_place(struct table *table, const json_t *code, const char *otherwise)
{
	const char *file = json_get_text(code, "file");

	if (*file)
		table_add(table, "%s:%ju", text_basename(file), (uintmax_t)json_get_count(code, "line"));
	else
		table_add(table, "%s", otherwise);
}

static void add_function(struct table *table, const json_t *function)
{
	table_add(table, "%s", count_label(function, "size").text);
	table_add(table, "%s", json_get_text(function, "name"));
	add_place(table, function, json_get_text(function, "address"));
	add_detail(table, function);
	json_each(block, json_object_get(function, "blocks")) {
		table_add(table, "%s", count_label(block, "size").text);
		table_add(table, "  %s", json_get_text(block, "address"));
		add_place(table, block, "");
		table_add(table, "  %s", json_get_text(block, "state"));
	}
}

static void print_group(const struct terminal *terminal, const json_t *binary, const struct group *group)
{
	const struct column columns[] = {
		{ "BYTES", COLUMN_NUMBER },
		{ "FUNCTION", COLUMN_FUNCTION },
		{ "WHERE", COLUMN_PATH },
		{ group->detail, COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *totals = json_object_get(binary, "totals"), *functions = json_object_get(binary, "functions");
	uint64_t total = json_get_count(json_object_get(totals, group->key), "functions"), listed = 0;

	json_each(function, functions) {
		if (streq(json_get_bool(function, "cold") ? "cold" : json_get_text(function, "state"), group->key)) {
			add_function(&table, function);
			listed++;
		}
	}
	if (!listed)
		return;
	if (streq(group->key, "executed"))
		total -= json_get_count(json_object_get(totals, "cold"), "functions");
	fprintf(terminal->out, "\n%s", group->heading);
	if (listed < total)
		fprintf(terminal->out, ": the largest %s of %s; --limit shows more", format_count(listed).text,
			format_count(total).text);
	fputc('\n', terminal->out);
	table_print(terminal, &table);
}

void coverage_print_heading(const struct terminal *terminal, const json_t *binary)
{
	CLEANUP(freep) char *title = build_title(binary);

	fprintf(terminal->out, "%s\n", title);
	observed_print(terminal, json_object_get(binary, "observed"));
}

void coverage_print(const struct terminal *terminal, const json_t *result)
{
	json_each_at(i, binary, json_object_get(result, "binaries")) {
		fputs(i ? "\n" : "", terminal->out);
		coverage_print_heading(terminal, binary);
		print_totals(terminal, binary);
		if (json_object_get(binary, "line_totals"))
			print_line_totals(terminal, json_object_get(binary, "line_totals"));
		for (const struct group *group = groups; group < groups + ARRAY_SIZE(groups); group++)
			if (group->heading)
				print_group(terminal, binary, group);
	}
}
