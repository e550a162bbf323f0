#include "client/render/diff.h"

#include <math.h>

#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "client/render/stacks/flame.h"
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

static bool has_cpu(const json_t *object)
{
	return json_is_number(json_object_get(side_of(object, 0), "cpu"));
}

static void add_change(struct table *table, const json_t *object)
{
	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		if (has_cpu(object))
			table_add(table, "%.3f", json_get_real(side_of(object, side), "cpu"));
		else
			table_add(table, "%.2f%%", json_get_real(side_of(object, side), "share"));
	table_add(table, "%+.1f%%%c", json_get_real(object, "gain"), json_get_bool(object, "significant") ? ' ' : '~');
}

/* One or two sentences, which the caller frees. */
static char *describe_total(const json_t *result)
{
	const json_t *total = json_object_get(result, "total"), *before = side_of(total, 0), *after = side_of(total, 1);
	const char *per = json_get_text(result, "per");
	char *text;

	if (streq(per, "sample"))
		return xstrdup("Only shares are compared: a side does not tell how much CPU it used.");
	if (has_cpu(total))
		text = xasprintf("%.3f cores before and %.3f after", json_get_real(before, "cores"),
				 json_get_real(after, "cores"));
	else
		text = xasprintf("%s for each %s", json_get_text(json_object_get(side_of(result, 1), "basis"), "event"),
				 per);
	if (has_cpu(total) && streq(per, "run"))
		text_append(&text, ". A run took %.3f CPU seconds before and %.3f after", json_get_real(before, "cpu"),
			    json_get_real(after, "cpu"));
	text_append(&text, ": %+.1f%%, %s the noise of %.1f%%.", json_get_real(total, "gain"),
		    json_get_bool(total, "significant") ? "beyond" : "within", json_get_real(total, "gain_noise"));
	return text;
}

static void print_summary(const struct terminal *terminal, const json_t *result)
{
	const json_t *total = json_object_get(result, "total"),
		     *first = json_array_get(json_object_get(result, "functions"), 0);
	const char *caller = json_get_text(json_object_get(first, "caller"), "name");
	CLEANUP(freep) char *text = describe_total(result);

	terminal_print_wrapped(terminal, text, 0);
	if (json_get_bool(first, "significant") && json_get_real(first, "gain") > 0)
		terminal_print_paragraph(terminal, "", 0, "%s gained the most%s%s.", json_get_text(first, "name"),
					 *caller ? ", under " : "", caller);
	if (streq(json_get_text(result, "per"), "run"))
		terminal_print_paragraph(
			terminal, "", 0,
			"These are taken as runs of a job, %s before and %s after. For a service, give --per second.",
			count_label(side_of(total, 0), "runs").text, count_label(side_of(total, 1), "runs").text);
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
		{ "BEFORE", COLUMN_NUMBER }, { "AFTER", COLUMN_NUMBER },      { "GAIN ", COLUMN_NUMBER },
		{ "BINARY", COLUMN_NAME },   { "FUNCTION", COLUMN_FUNCTION }, { "CALLER THAT GAINED", COLUMN_FUNCTION },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *functions = json_object_get(result, "functions"), *total = json_object_get(result, "total");
	const uint64_t significant = json_get_count(result, "significant");
	const uint64_t others = json_get_count(result, "compared") - significant;
	json_auto_t *namesakes = count_names(functions);
	bool has_callers = false;

	json_each(function, functions)
		has_callers |= !!json_object_get(function, "caller");
	table.column_count -= !has_callers;
	json_each(function, functions) {
		if (!json_get_bool(function, "significant"))
			continue;
		add_change(&table, function);
		table_add(&table, "%s", text_basename(json_get_text(function, "binary")));
		add_function(&table, function, namesakes, tag_of(function));
		if (has_callers)
			table_add(&table, "%s", json_get_text(json_object_get(function, "caller"), "name"));
	}
	fputc('\n', terminal->out);
	if (!significant) {
		fputs("No function changed beyond noise.\n", terminal->out);
		return;
	}
	table_print(terminal, &table);
	if (significant > json_array_size(functions))
		fprintf(terminal->out, "%s more changed; --limit shows them.\n",
			format_count(significant - json_array_size(functions)).text);
	if (others)
		fprintf(terminal->out, "Within noise: %s more, together %+.1f%%.\n", format_count(others).text,
			json_get_real(total, "gain") - json_get_real(result, "significant_gain"));
	terminal_print_paragraph(
		terminal, "", 0, "The figures are %s, and gains are in percent of the whole before.%s",
		!has_cpu(total)				     ? "shares"
		: streq(json_get_text(result, "per"), "run") ? "CPU seconds for each run"
							     : "cores",
		streq(json_get_text(result, "source"), "ip")
			? ""
			: " They rest on the ranges in branch records, whose sampling noise is not known.");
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
		{ "BEFORE", COLUMN_NUMBER },	    { "AFTER", COLUMN_NUMBER },		{ "GAIN ", COLUMN_NUMBER },
		{ "WORKING SET 90%", COLUMN_WORD }, { "WORKING SET 99%", COLUMN_WORD }, { "BINARY", COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	bool unsettled = false, mixed = false;

	for (size_t i = 0; i < MIN(json_array_size(binaries), LISTED_BINARIES); i++) {
		const json_t *binary = json_array_get(binaries, i);

		add_change(&table, binary);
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
		terminal_print_wrapped(
			terminal,
			"A side has several builds of a binary. The figures cover them all; working set and "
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

	print_summary(terminal, result);
	fputc('\n', terminal->out);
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

/* The colour is deepest for what is new, has doubled or has halved. */
static uint32_t paint_gain(const json_t *node, const json_t *frame, char **tooltip)
{
	const bool is_new = !json_is_number(json_object_get(node, "growth"));
	const double growth = json_get_real(node, "growth");
	const uint32_t pale = 0xd0 - (uint32_t)(0x70 * (is_new ? 1 : MIN(fabs(log2(1 + growth / 100)), 1)));

	(void)frame;
	if (is_new)
		text_append(tooltip, "; no samples before");
	else
		text_append(tooltip, "; %+.1f%% against before", growth);
	text_append(tooltip, ", %+.1f%% of the whole%s", json_get_real(node, "gain"),
		    json_get_bool(node, "significant") ? "" : ", within noise");
	if (!json_get_bool(node, "significant"))
		return 0xdddddd;
	return json_get_real(node, "gain") > 0 ? 0xff0000 | pale << 8 | pale : pale << 16 | (pale + 0x20) << 8 | 0xff;
}

void diff_print_flame(const struct terminal *terminal, const json_t *result)
{
	CLEANUP(freep) char *total = describe_total(result);

	flame_print(terminal->out, "The after side: red has grown, blue has shrunk, and grey is within noise", total,
		    json_object_get(result, "tree"), paint_gain);
}
