#include "client/command.h"
#include "client/render/labels.h"
#include "common/base/debug_search.h"
#include "common/base/text/quantity.h"
#include "common/model/evidence.h"

#define MAX_PRINTED 20

static const struct option_spec options[] = {
	{ "binary", "PATH", "the file that the recordings are of" },
	{ "symfs", "DIR", "where to look for binaries that are not at their paths" },
	{ "max-count", "N", "refuse a count above this (2^56)" },
	{ "force", NULL, "take absurd counts too" },
	{ "followed-recipe", NULL, "cold coverage: the build used the flags that export printed" },
	{ "ran-for", "TIME", "with that, how long the build ran, such as 7d" },
	{ NULL },
};

static void print_coverage(const json_t *file)
{
	const json_t *names = json_object_get(file, "uncovered_without_code");
	uint64_t ambiguous = json_get_count(file, "ambiguous"), without_code = json_get_count(file, "without_code");
	int64_t ran_for_ns = (int64_t)json_get_count(file, "ran_for_ns");

	printf("%s: %s functions covered and %s uncovered (%s)%s\n", json_get_text(file, "name"),
	       count_label(file, "covered").text, count_label(file, "uncovered").text, json_get_text(file, "format"),
	       json_get_bool(file, "already_imported") ? "; imported before, so not counted again" : "");
	if (ran_for_ns)
		printf("  the uncovered ones count as never entered in %s\n", format_duration(ran_for_ns).text);
	else if (!json_get_bool(file, "already_imported"))
		printf("  the uncovered ones stay unseen; for cold coverage, see --followed-recipe\n");
	if (ambiguous)
		printf("  %s cannot be told from others of the same name, and stay unseen\n",
		       format_count(ambiguous).text);
	if (without_code)
		printf("  %s inlined everywhere or dropped, and so not in the reports%s\n",
		       format_count(without_code).text, json_array_size(names) ? "; uncovered among them:" : "");
	for (size_t i = 0; i < MIN(json_array_size(names), MAX_PRINTED); i++)
		printf("    %s\n", json_string_value(json_array_get(names, i)));
	if (json_array_size(names) > MAX_PRINTED)
		printf("    and more, which --json lists\n");
}

static void print_report(const struct terminal *terminal, const json_t *result)
{
	uint64_t named = json_get_count(result, "named_binaries");

	json_each(file, json_object_get(result, "files")) {
		const char *name = json_get_text(file, "name");

		if (streq(json_get_text(file, "format"), "elf"))
			printf("%s: a binary; its names are stored%s\n", name,
			       named ? ""
				     : " for recordings with its build-id. For others, import them again with "
				       "--binary");
		else if (json_object_get(file, "covered"))
			print_coverage(file);
		else if (json_get_bool(file, "replaces"))
			printf("%s: replaces a form of the same recording that showed less; the samples count once, "
			       "and shares may change\n",
			       name);
		else if (json_get_bool(file, "already_imported"))
			printf("%s: imported before, so not counted again\n", name);
		else
			printf("%s: %s samples, %s branch entries and %s ranges (%s)\n", name,
			       count_label(file, "samples").text, count_label(file, "branch_entries").text,
			       count_label(file, "ranges").text, json_get_text(file, "format"));
		if (json_get_count(file, "idle") && !json_get_bool(file, "already_imported"))
			printf("  %s of the samples are of idle CPUs, and count for no code\n",
			       count_label(file, "idle").text);
	}
	if (named)
		printf("%s %s of earlier imports gained names\n", format_count(named).text,
		       named == 1 ? "binary" : "binaries");
}

static int put_statement(const struct options *given, json_t *params, struct error *err)
{
	const char *text = options_get(given, "ran-for");
	int64_t ns;

	if (!text != !options_get(given, "followed-recipe"))
		return error_set(err, -EUSAGE,
				 "--followed-recipe and --ran-for go together, as in --followed-recipe --ran-for 7d");
	if (!text)
		return 0;
	if (parse_duration(text, &ns, err) < 0)
		return error_prefix(err, "--ran-for");
	if (!ns || ns > MAX_RAN_FOR_DAYS * NS_PER_DAY)
		return error_set(err, -EUSAGE, "--ran-for must be above 0 and at most %dd", MAX_RAN_FOR_DAYS);
	json_put(params, "ran_for_ns", json_integer(ns));
	return 0;
}

static int run_import(const struct invocation *invocation, struct error *err)
{
	const struct options *given = &invocation->options;
	const char *binary = options_get(given, "binary");
	CLEANUP(closep) int fd = binary ? open_elf(binary) : -1;
	json_auto_t *params = json_pack("{sI sb sb}", "inputs", (json_int_t)given->operands.count, "named",
					binary != NULL, "symfs", options_get(given, "symfs") != NULL);
	json_auto_t *result = NULL;
	uint64_t max_count = COUNT_ABSURD;

	if (!given->operands.count)
		return error_set(err, -EUSAGE, "import needs a file, such as perf.data, or - for standard input");
	if (binary && fd < 0)
		return error_set(err, fd, "--binary: cannot use %s: %m; give the path of an ELF program or library",
				 binary);
	if (options_get_number(given, "max-count", 1, COUNT_MAX, &max_count, err) < 0 ||
	    put_statement(given, params, err) < 0)
		return err->code;
	json_put(params, "max_count", json_count(max_count));
	json_put(params, "force", json_boolean(options_get(given, "force")));
	if (command_ask(invocation, "import", params, &result, err) < 0)
		return err->code;
	command_print(invocation, print_report, result);
	return 0;
}

const struct command command_import = {
	.name = "import",
	.operands = "FILE|DIRECTORY|-...",
	.summary = "add perf.data, perf script text, BOLT's text, Clang's coverage, or binaries",
	.options = options,
	.run = run_import,
};
