#include "client/command.h"

#include "client/render/diff.h"

#define BASE_PREFIX "base-"

static const struct option_spec options[] = {
	{ "base-since", "TIME", "compare with the period from then (as long as the selected one)" },
	{ "base-until", "TIME", "compare with the period up to then (where --since starts)" },
	{ "base-binary", "NAME", "compare with this build (without --since, the previous one)" },
	{ "base-host", "NAME", "compare with this host" },
	{ "base-pid", "N...", "compare with this process and its descendants" },
	{ "base-unit", "NAME", "compare with this unit's processes" },
	{ "base-cgroup", "PATH...", "compare with this cgroup's processes" },
	{ "base-comm", "NAME", "compare with the processes of this name" },
	{ "base-container", "NAME", "compare with the containers of this name" },
	{ "base-image", "NAME", "compare with the containers of this image" },
	{ "base-pod", "NAME", "compare with this pod" },
	{ "base-namespace", "NAME", "compare with this namespace's pods" },
	{ "limit", "N", "how many functions to list (default 20)" },
	{ NULL },
};

/* The --base options are a selector of their own. */
static int make_base(const struct invocation *invocation, json_t **ret, struct error *err)
{
	CLEANUP(options_clear) struct options renamed = { 0 };
	struct error cause;

	vec_each(given, &invocation->options.given)
		if (starts_with(given->name, BASE_PREFIX))
			vec_push(&renamed.given, { given->name + strlen(BASE_PREFIX), given->value });
	if (command_selector(&(struct invocation){ .options = renamed }, ret, &cause) == 0)
		return 0;
	return error_set(err, cause.code, "--" BASE_PREFIX "%s", cause.message + strspn(cause.message, "-"));
}

static int run_diff(const struct invocation *invocation, struct error *err)
{
	json_auto_t *base = NULL, *params = NULL, *result = NULL;

	/* The base reads the clock first, so that `--base-until 1h` does not pass `--since 1h`. */
	if (make_base(invocation, &base, err) < 0 || command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0)
		return err->code;
	json_object_set(params, "base", base);
	if (command_ask(invocation, "diff", params, &result, err) < 0)
		return err->code;
	command_print_functions(invocation, diff_print, result);
	return 0;
}

const struct command command_diff = {
	.name = "diff",
	.summary = "compare two periods, builds or hosts",
	.selects = true,
	.options = options,
	.run = run_diff,
};
