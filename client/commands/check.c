#include "client/command.h"

#include "client/render/check.h"

static const struct option_spec options[] = {
	{ "allow", "ID", "silence a known finding; repeat it, or separate ids with commas" },
	{ "max-count", "N", "the largest count that is believed (default 2^56)" },
	{ NULL },
};

static void put_allowed(const struct options *given, json_t *params)
{
	vec_each(option, &given->given) {
		if (streq(option->name, "allow"))
			json_put(params, "allow", json_textf("%s,%s", json_get_text(params, "allow"), option->value));
	}
}

static int run_check(const struct invocation *invocation, struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;
	uint64_t max_count = 0;

	if (options_get_number(&invocation->options, "max-count", 1, COUNT_MAX, &max_count, err) < 0 ||
	    command_selector(invocation, &params, err) < 0)
		return err->code;
	if (max_count)
		json_put(params, "max_count", json_count(max_count));
	put_allowed(&invocation->options, params);
	if (command_ask(invocation, "check", params, &result, err) < 0)
		return err->code;

	struct terminal terminal = terminal_for(stdout);

	if (invocation->json)
		command_print_json(stdout, result);
	else
		check_print(&terminal, result);
	return json_get_count(json_object_get(result, "severities"), "error") ? EXIT_GATE : 0;
}

const struct command command_check = {
	.name = "check",
	.summary = "look for signs that a profile is damaged or of another binary",
	.selects = true,
	.options = options,
	.run = run_check,
};
