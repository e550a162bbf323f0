/* The worker writes to a file in memory, so that the user's file appears only when all is well. */
#include "client/command.h"
#include "client/render/labels.h"

#define MAX_EXPORT_BYTES (4 * GIB)

static const struct option_spec options[] = {
	{ "format", "NAME", "llvm-sample, bolt, autofdo, symbol-order, pprof or coldcov-list" },
	{ "output", "FILE", "the file to write (standard output)" },
	{ "contexts", NULL, "for llvm-sample: count each function apart for each chain of callers" },
	{ "no-stacks", NULL, "leave out call stacks; pprof then has every IP sample" },
	{ "estimate", NULL, "for bolt: write the branches and calls that IP samples imply" },
	{ "force", NULL, "export even if `profctl check` finds an error" },
	{ NULL },
};

static void print_advice(const json_t *result, const char *path)
{
	log_line("wrote %s of %s to %s", size_label(result, "bytes").text, json_get_text(result, "format"),
		 path ? path : "standard output");
	json_each(line, json_object_get(result, "notes"))
		log_line("%s", json_string_value(line));
	if (json_array_size(json_object_get(result, "commands")))
		log_line("use it like this:");
	json_each(line, json_object_get(result, "commands"))
		fprintf(stderr, "  %s\n", json_string_value(line));
}

static int run_export(const struct invocation *given, struct error *err)
{
	const char *format = options_get(&given->options, "format"), *path = options_get(&given->options, "output");
	CLEANUP(output_clear) struct output output = { 0 };
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	json_auto_t *params = NULL, *result = NULL;

	path = path && !streq(path, "-") ? path : NULL;
	if (!path && given->json)
		return error_set(err, -EUSAGE, "--json describes the export, so the export itself needs --output FILE");
	if (!path && format && streq(format, "pprof") && isatty(STDOUT_FILENO))
		return error_set(err, -EUSAGE, "pprof's format is not text; give --output FILE");
	if (command_selector(given, &params, err) < 0 || output_open(&output, path, err) < 0)
		return err->code;
	json_put(params, "format", json_text(format ? format : ""));
	json_put(params, "force", json_boolean(options_get(&given->options, "force")));
	if (options_get(&given->options, "no-stacks"))
		json_put(params, "no_stacks", json_true());
	if (options_get(&given->options, "estimate"))
		json_put(params, "estimate", json_true());
	if (options_get(&given->options, "contexts"))
		json_put(params, "contexts", json_true());
	if (path)
		json_put(params, "output", json_text(path));

	CLEANUP(closep) int fd = command_ask_for_file(given, "export", params, "the export", &result, err);
	if (fd < 0)
		return fd;
	command_print_warnings(result);

	int r = pread_file(fd, MAX_EXPORT_BYTES, &data);
	if (r < 0)
		return error_set(err, r, "cannot take over the export: %m");
	terminal_write_data(output.file, (const char *)data.items, data.count);
	if (output_commit(&output, err) < 0)
		return err->code;
	if (given->json)
		command_print_json(stdout, result);
	print_advice(result, path);
	return 0;
}

const struct command command_export = {
	.name = "export",
	.summary = "write a profile for Clang, GCC, BOLT, lld or pprof",
	.selects = true,
	.options = options,
	.run = run_export,
};
