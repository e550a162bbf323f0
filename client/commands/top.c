#include "client/command.h"

#include "client/render/stacks/top.h"

static const struct option_spec options[] = {
	{ "by", "WHAT", "function (default), inlined, line, file or thread" },
	{ "inclusive", NULL, "rank by the time in each and in all that it calls" },
	{ "over-time", NULL, "show the load in steps of time, with deploys marked" },
	{ "limit", "N", "how many rows to list (default 20, or about 30 steps)" },
	{ NULL },
};

static int run_top(const struct invocation *invocation, struct error *err)
{
	const struct options *given = &invocation->options;
	json_auto_t *params = NULL, *result = NULL;

	if (command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0)
		return err->code;
	if (options_get(given, "by"))
		json_put(params, "by", json_text(options_get(given, "by")));
	if (options_get(given, "inclusive"))
		json_put(params, "inclusive", json_true());
	if (options_get(given, "over-time"))
		json_put(params, "over_time", json_true());
	if (command_ask(invocation, "top", params, &result, err) < 0)
		return err->code;
	if (json_object_get(result, "periods"))
		command_print(invocation, top_print_over_time, result);
	else
		command_print_functions(invocation, json_object_get(result, "rows") ? top_print_rows : top_print,
					result);
	return 0;
}

const struct command command_top = {
	.name = "top",
	.summary = "list the hottest functions",
	.selects = true,
	.options = options,
	.run = run_top,
};
