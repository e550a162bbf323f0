#include "client/render/diff.h"

#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/base/text/text.h"

#define LISTED_BINARIES 5

static const char *const sides[] = { "before", "after" };

static const json_t *side_of(const json_t *object, size_t side)
{
	return json_object_get(object, sides[side]);
}

static void print_side(const struct terminal *terminal, const json_t *result, size_t side)
{
	static const char *const keys[] = { "host",	 "pid",	  "unit", "cgroup",   "comm",
					    "container", "image", "pod",  "namespace" };
	const json_t *selector = json_object_get(side_of(result, side), "selector");
	const json_t *binary = side_of(json_array_get(json_object_get(result, "binaries"), 0), side);
	const char *since = json_get_text(json_object_get(side_of(result, side), "basis"), "since");
	CLEANUP(freep) char *build = build_label(binary);

	fputs(side ? "After:" : "Before:", terminal->out);
	if (json_object_get(selector, "binary"))
		fprintf(terminal->out, " %s (%s)", text_basename(json_get_text(binary, "path")), build);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		json_auto_t *values = json_get_list(selector, keys[i]);

		json_each_at(at, value, values) {
			fprintf(terminal->out, at ? ", " : " %s ", keys[i]);
			if (json_is_integer(value))
				fprintf(terminal->out, "%lld", json_integer_value(value));
			else
				fputs(json_string_value(value) ?: "", terminal->out);
		}
	}
	fprintf(terminal->out, "%s%s\n", *since ? " from " : "", since);
	terminal_print_basis(terminal, side_of(result, side));
}

static void add_shares(struct table *table, const json_t *object)
{
	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		table_add(table, "%.2f%%", json_get_real(side_of(object, side), "share"));
	table_add(table, "%+.2f%c", json_get_real(object, "change"), json_get_bool(object, "within_noise") ? '~' : ' ');
}

/* With its file, if another of the list has the same name. */
static void add_function(struct table *table, const json_t *function, const json_t *namesakes, const char *suffix)
{
	const char *name = json_get_text(function, "name"), *file = json_get_text(function, "file");

	if (*file && json_get_count(namesakes, name) > 1)
		table_add(table, "%s (%s)%s", name, text_basename(file), suffix);
	else
		table_add(table, "%s%s", name, suffix);
}

static json_t *count_names(const json_t *functions)
{
	json_t *counts = json_object();

	json_each(function, functions)
		json_put(counts, json_get_text(function, "name"),
			 json_count(json_get_count(counts, json_get_text(function, "name")) + 1));
	return counts;
}

static const char *tag_of(const json_t *function)
{
	if (json_object_get(function, "only_in"))
		return streq(json_get_text(function, "only_in"), "after") ? " [new]" : " [gone]";
	return json_get_bool(function, "pooled") ? " [all of this name]" : "";
}

static void print_functions(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = {
		{ "BEFORE", COLUMN_NUMBER }, { "AFTER", COLUMN_NUMBER },      { "CHANGE ", COLUMN_NUMBER },
		{ "BINARY", COLUMN_NAME },   { "FUNCTION", COLUMN_FUNCTION },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *functions = json_object_get(result, "functions");
	uint64_t compared = json_get_count(result, "compared");
	const char *more = compared > json_array_size(functions) ? "; --limit shows more" : "";
	json_auto_t *namesakes = count_names(functions);

	json_each(function, functions) {
		add_shares(&table, function);
		table_add(&table, "%s", text_basename(json_get_text(function, "binary")));
		add_function(&table, function, namesakes, tag_of(function));
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
	if (streq(json_get_text(result, "source"), "ip"))
		terminal_print_paragraph(terminal, "", 0,
					 "Changes are in points, and ~ marks those within sampling noise. Beyond "
					 "it: %s of %s functions%s.",
					 count_label(result, "beyond_noise").text, format_count(compared).text, more);
	else
		terminal_print_paragraph(terminal, "", 0,
					 "Changes are in points%s. Shares are of the ranges in branch records, "
					 "whose sampling noise is not known.",
					 more);
}

static struct label set_size(const json_t *binary, size_t side, size_t step, bool *unsettled)
{
	const json_t *set = json_array_get(json_object_get(side_of(binary, side), "working_set"), step);

	if (!set)
		return (struct label){ "none" };

	struct label size = size_label(set, "bytes");

	if (!json_get_bool(set, "settled")) {
		snprintf(size.text, sizeof(size.text), "%.30s+", size_label(set, "bytes").text);
		*unsettled = true;
	}
	return size;
}

/* Code without addresses, such as JIT code, has a working set on neither side. */
static void add_working_sets(struct table *table, const json_t *binary, size_t step, bool *unsettled)
{
	const struct label before = set_size(binary, 0, step, unsettled), after = set_size(binary, 1, step, unsettled);

	if (streq(before.text, "none") && streq(after.text, "none"))
		table_add(table, "-");
	else
		table_add(table, "%s to %s", before.text, after.text);
}

static void print_binaries(const struct terminal *terminal, const json_t *binaries)
{
	static const struct column columns[] = {
		{ "BEFORE", COLUMN_NUMBER },	    { "AFTER", COLUMN_NUMBER },		{ "CHANGE ", COLUMN_NUMBER },
		{ "WORKING SET 90%", COLUMN_WORD }, { "WORKING SET 99%", COLUMN_WORD }, { "BINARY", COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	bool unsettled = false, mixed = false;

	for (size_t i = 0; i < MIN(json_array_size(binaries), LISTED_BINARIES); i++) {
		const json_t *binary = json_array_get(binaries, i);

		add_shares(&table, binary);
		for (size_t step = 1; step <= 2; step++)
			add_working_sets(&table, binary, step, &unsettled);
		table_add(&table, "%s", text_basename(json_get_text(binary, "path")));
		mixed |= json_get_count(side_of(binary, 0), "builds") > 1 ||
			 json_get_count(side_of(binary, 1), "builds") > 1;
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
	if (unsettled)
		terminal_print_wrapped(terminal,
				       "A working set with + is at least that: it still grows with the samples, so it "
				       "shows no change.",
				       0);
	if (mixed)
		terminal_print_wrapped(terminal,
				       "A side has several builds of a binary. Shares cover them all; working set and "
				       "coverage are those of the most sampled.",
				       0);
}

static void print_totals(const struct terminal *terminal, const json_t *coverage)
{
	static const struct column columns[] = {
		{ "STATE", COLUMN_WORD },
		{ "BEFORE", COLUMN_NUMBER },
		{ "AFTER", COLUMN_NUMBER },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const char *state;
	json_t *total;

	json_object_foreach(json_object_get(side_of(coverage, 0), "totals"), state, total) {
		uint64_t before = json_get_count(total, "functions");
		uint64_t after = json_get_count(json_object_get(json_object_get(side_of(coverage, 1), "totals"), state),
						"functions");

		if (!before && !after)
			continue;
		table_add(&table, "%s", state);
		table_add(&table, "%s", format_count(before).text);
		table_add(&table, "%s", format_count(after).text);
	}
	table_print(terminal, &table);
}

static void print_state_changes(const struct terminal *terminal, const json_t *coverage)
{
	static const struct column columns[] = {
		{ "BEFORE", COLUMN_WORD },
		{ "AFTER", COLUMN_WORD },
		{ "SIZE", COLUMN_NUMBER },
		{ "FUNCTION", COLUMN_FUNCTION },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *functions = json_object_get(coverage, "functions");
	uint64_t changed = json_get_count(coverage, "changed"), listed = json_array_size(functions);
	json_auto_t *namesakes = count_names(functions);

	json_each(function, functions) {
		table_add(&table, "%s", json_get_text(function, "before"));
		table_add(&table, "%s", json_get_text(function, "after"));
		table_add(&table, "%s", size_label(function, "size").text);
		add_function(&table, function, namesakes, "");
	}
	fputc('\n', terminal->out);
	if (changed)
		table_print(terminal, &table);
	else
		fputs("No function changed its state.\n", terminal->out);
	if (changed > listed)
		fprintf(terminal->out, "%s more changed; --limit shows them.\n", format_count(changed - listed).text);
}

static struct label watched_time(const json_t *coverage, size_t side)
{
	uint64_t ns = json_get_count(json_object_get(side_of(coverage, side), "observed"), "watched_ns");

	return ns ? format_duration((int64_t)ns) : (struct label){ "no time" };
}

static void print_coverage(const struct terminal *terminal, const json_t *result, const json_t *binary)
{
	const json_t *coverage = json_object_get(binary, "coverage");
	const char *before = json_get_text(json_object_get(side_of(result, 0), "selector"), "host");
	const char *after = json_get_text(json_object_get(side_of(result, 1), "selector"), "host");

	fputc('\n', terminal->out);
	terminal_print_paragraph(terminal, "", 0,
				 "Coverage of %s, watched for %s before and %s after:", json_get_text(binary, "path"),
				 watched_time(coverage, 0).text, watched_time(coverage, 1).text);
	print_totals(terminal, coverage);
	print_state_changes(terminal, coverage);
	if (json_get_bool(coverage, "same_build") && streq(before, after))
		terminal_print_wrapped(
			terminal,
			"A probe reports only the first entry by any process. So this shows what was first "
			"seen to run, and cannot show what no longer runs.",
			0);
}

void diff_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *binaries = json_object_get(result, "binaries");
	bool covered = false;

	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		print_side(terminal, result, side);
	json_each(item, json_object_get(result, "notes"))
		terminal_print_wrapped(terminal, json_string_value(item) ?: "", 0);
	print_functions(terminal, result);
	print_binaries(terminal, binaries);
	json_each(item, binaries) {
		if (!json_object_get(item, "coverage"))
			continue;
		covered = true;
		print_coverage(terminal, result, item);
	}
	if (!covered)
		terminal_print_wrapped(terminal, "Coverage is not compared: no binary that both sides ran was watched.",
				       0);
}
