#include "client/command.h"

#include "client/render/top.h"

static const struct option_spec options[] = {
	{ "limit", "N", "how many functions to list (default 20)" },
	{ NULL },
};

static int run_top(const struct invocation *invocation, struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;
	uint64_t limit = 0;

	if (options_get_number(&invocation->options, "limit", 1, 100000, &limit, err) < 0 ||
	    command_selector(invocation, &params, err) < 0)
		return err->code;
	if (limit)
		json_put(params, "limit", json_count(limit));
	if (command_ask(invocation, "top", params, &result, err) < 0)
		return err->code;

	struct terminal terminal = terminal_for(stdout);

	if (invocation->json)
		command_print_json(stdout, result);
	else
		top_print(&terminal, result);
	return 0;
}

const struct command command_top = {
	.name = "top",
	.summary = "list the hottest functions",
	.selects = true,
	.options = options,
	.run = run_top,
};
