#include "client/command.h"

#include "client/render/check.h"

static const struct option_spec options[] = {
	{ "allow", "ID...", "silence a known finding; repeat it, or separate ids with commas" },
	{ "max-count", "N", "the largest count that is believed (default 2^56)" },
	{ NULL },
};

static int ask_about_files(const struct options *given, json_t *params, json_t **ret, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	const struct file_server files = { .inputs = given->operands.items, .input_count = given->operands.count };

	for (const struct option_spec *spec = selector_options; spec->name; spec++)
		if (options_get(given, spec->name))
			return error_set(err, -EUSAGE,
					 "--%s selects stored samples; leave it out to check %s, or leave the file out",
					 spec->name, given->operands.items[0]);
	json_put(params, "inputs", json_count(files.input_count));
	if (session_start_child(&session, "check", (const char *[]){ NULL }, err) < 0)
		return err->code;
	return session_call(&session, "check_files", params, &files, ret, err);
}

/* Returns how many there are. */
static size_t log_unreadable(const json_t *files)
{
	size_t count = 0;

	json_each(file, files) {
		const char *error = json_get_text(file, "error");

		if (*error) {
			log_line("%s", error);
			count++;
		}
	}
	return count;
}

static int run_check(const struct invocation *invocation, struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;
	CLEANUP(freep) char *allowed = NULL;
	const bool of_files = invocation->options.operands.count;

	if (options_get_list(&invocation->options, "allow", &allowed, err) < 0 ||
	    command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "max-count", COUNT_MAX, params, err) < 0)
		return err->code;
	if (allowed)
		json_put(params, "allow", json_text(allowed));
	if ((of_files ? ask_about_files(&invocation->options, params, &result, err)
		      : command_ask(invocation, "check", params, &result, err)) < 0)
		return err->code;

	size_t unreadable = log_unreadable(json_object_get(result, "files"));

	if (!of_files)
		command_print(invocation, check_print, result);
	else if (invocation->json || unreadable < invocation->options.operands.count)
		command_print(invocation, check_print_files, result);
	if (unreadable)
		return EXIT_FAILURE;
	return json_get_count(json_object_get(result, "severities"), "error") ? EXIT_GATE : 0;
}

const struct command command_check = {
	.name = "check",
	.operands = "[LLVM-PROFILE|-]...",
	.summary = "look for signs that a profile is damaged or of another binary",
	.selects = true,
	.options = options,
	.run = run_check,
};
