#include "client/command.h"
#include "common/debug_search.h"
#include "common/units.h"

static const struct option_spec options[] = {
	{ "binary", "PATH", "the file that the recordings are of" },
	{ "symfs", "DIR", "where to look for binaries that are not at their paths" },
	{ "max-count", "N", "refuse a count above this (2^56)" },
	{ "force", NULL, "take absurd counts too" },
	{ NULL },
};

static void print_report(const json_t *result)
{
	const json_t *files = json_object_get(result, "files");
	uint64_t named = json_get_count(result, "named_binaries");

	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		const char *name = json_get_text(file, "name");

		if (streq(json_get_text(file, "format"), "elf"))
			printf("%s: a binary; its names are stored%s\n", name,
			       named ? ""
				     : " for recordings with its build-id. For others, import them again with "
				       "--binary");
		else if (json_get_bool(file, "already_imported"))
			printf("%s: imported before, so not counted again\n", name);
		else
			printf("%s: %s samples, %s branch entries and %s ranges (%s)\n", name,
			       format_count(json_get_count(file, "samples")).text,
			       format_count(json_get_count(file, "branch_entries")).text,
			       format_count(json_get_count(file, "ranges")).text, json_get_text(file, "format"));
	}
	if (named)
		printf("%s %s of earlier imports gained names\n", format_count(named).text,
		       named == 1 ? "binary" : "binaries");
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
	if (options_get_number(given, "max-count", 1, COUNT_MAX, &max_count, err) < 0)
		return err->code;
	json_put(params, "max_count", json_count(max_count));
	json_put(params, "force", json_boolean(options_get(given, "force")));
	if (command_ask(invocation, "import", params, &result, err) < 0)
		return err->code;
	if (invocation->json)
		command_print_json(stdout, result);
	else
		print_report(result);
	return 0;
}

const struct command command_import = {
	.name = "import",
	.operands = "FILE|DIRECTORY|-...",
	.summary = "add perf.data, perf script text, BOLT's text, or the binaries that they lack",
	.edits = true,
	.options = options,
	.run = run_import,
};
