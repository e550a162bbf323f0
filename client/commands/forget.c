#include "client/command.h"

#include <inttypes.h>

#include "client/watching.h"

static const struct option_spec options[] = {
	{ "force", NULL, "forget it although it ran in the last 7 days" },
	{ NULL },
};

static void print_forgotten(const struct terminal *terminal, const json_t *result)
{
	const uint64_t builds = json_get_count(result, "builds");

	json_each(path, json_object_get(result, "paths"))
		fprintf(terminal->out, "%s\n", json_string_value(path));
	fprintf(terminal->out, "The evidence on %" PRIu64 " build%s is forgotten. Profiles stay until they expire.\n",
		builds, builds == 1 ? "" : "s");
	json_each(path, json_object_get(result, "namesakes"))
		fprintf(terminal->out, "%s keeps its evidence. Forget it too if it is the same program.\n",
			json_string_value(path));
}

static int run_forget(const struct invocation *invocation, struct error *err)
{
	if (invocation->options.operands.count != 1)
		return error_set(err, -EUSAGE, "forget takes the path or file name of one program");

	const char *name = invocation->options.operands.items[0];
	CLEANUP(freep) char *path = strchr(name, '/') ? watching_path(name) : xstrdup(name);
	json_auto_t *params = json_pack("{so sb}", "path", json_text(path), "force",
					options_get(&invocation->options, "force") != NULL);
	json_auto_t *result = NULL;

	if (command_ask(invocation, "forget", params, &result, err) < 0)
		return err->code;
	command_print(invocation, print_forgotten, result);
	return 0;
}

const struct command command_forget = {
	.name = "forget",
	.operands = "PROGRAM",
	.summary = "drop a retired program from coverage and dead-code reports",
	.options = options,
	.run = run_forget,
};
