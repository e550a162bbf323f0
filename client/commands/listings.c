/* The commands that print one answer as it comes: binaries, processes, hosts and status. */
#include "client/render/listings.h"
#include "client/command.h"

static const struct option_spec options[] = {
	{ "limit", "N", "list at most this many (all)" },
	{ NULL },
};

static const struct option_spec status_options[] = {
	{ "format", "NAME", "text, json or prometheus" },
	{ NULL },
};

static int list(const struct invocation *invocation, const char *method, renderer *render, struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;

	if (command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", COUNT_MAX, params, err) < 0 ||
	    command_ask(invocation, method, params, &result, err) < 0)
		return err->code;

	const json_t *rows = json_object_get(result, method);
	bool has_selector = json_object_size(params) > (json_object_get(params, "limit") != NULL);

	if (!invocation->json && rows && !json_array_size(rows))
		log_line("no %s with samples%s; `profctl status` shows what is being sampled", method,
			 has_selector ? " match that selector" : " yet");
	else
		command_print(invocation, render, result);
	return 0;
}

static int run_binaries(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "binaries", binaries_print, err);
}

static int run_processes(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "processes", processes_print, err);
}

static int run_hosts(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "hosts", hosts_print, err);
}

static int run_status(const struct invocation *invocation, struct error *err)
{
	static const char *const formats[] = { "text", "json", "prometheus" };
	struct invocation formatted = *invocation;
	unsigned format;

	if (command_get_format(invocation, formats, ARRAY_SIZE(formats), &format, err) < 0)
		return err->code;
	formatted.json = format == FORMAT_JSON;
	return list(&formatted, "status", format == FORMAT_TEXT ? status_print : status_print_prometheus, err);
}

const struct command command_binaries = {
	.name = "binaries",
	.summary = "list the sampled binaries",
	.selects = true,
	.options = options,
	.run = run_binaries,
};

const struct command command_processes = {
	.name = "processes",
	.summary = "list the sampled processes",
	.selects = true,
	.options = options,
	.run = run_processes,
};

const struct command command_hosts = {
	.name = "hosts",
	.summary = "list the hosts whose samples or evidence the database holds",
	.run = run_hosts,
};

const struct command command_status = {
	.name = "status",
	.summary = "show what is sampled, how and why, and what is stored",
	.options = status_options,
	.run = run_status,
};
