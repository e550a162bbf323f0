#include "client/command.h"

#include "client/render/top.h"

static const struct option_spec options[] = {
	{ "limit", "N", "how many functions to list (default 20)" },
	{ NULL },
};

static int run_top(const struct invocation *invocation, struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;

	if (command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0 ||
	    command_ask(invocation, "top", params, &result, err) < 0)
		return err->code;
	command_print_functions(invocation, top_print, result);
	return 0;
}

const struct command command_top = {
	.name = "top",
	.summary = "list the hottest functions",
	.selects = true,
	.options = options,
	.run = run_top,
};
