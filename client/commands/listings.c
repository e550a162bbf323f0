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

static int list(const struct invocation *invocation, const char *method,
		void (*render)(const struct terminal *terminal, const json_t *result), struct error *err)
{
	json_auto_t *params = NULL, *result = NULL;
	struct terminal terminal = terminal_for(stdout);
	uint64_t limit = 0;

	if (command_selector(invocation, &params, err) < 0 ||
	    options_get_number(&invocation->options, "limit", 1, COUNT_MAX, &limit, err) < 0)
		return err->code;
	if (limit)
		json_put(params, "limit", json_count(limit));
	if (command_ask(invocation, method, params, &result, err) < 0)
		return err->code;

	const json_t *rows = json_object_get(result, method);
	if (invocation->json)
		command_print_json(stdout, result);
	else if (rows && !json_array_size(rows))
		log_line("no %s with samples%s; `profctl status` shows what is being sampled", method,
			 json_object_size(params) > (limit != 0) ? " match that selector" : " yet");
	else
		render(&terminal, result);
	return 0;
}

static int run_binaries(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "binaries", render_binaries, err);
}

static int run_processes(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "processes", render_processes, err);
}

static int run_hosts(const struct invocation *invocation, struct error *err)
{
	return list(invocation, "hosts", render_hosts, err);
}

static int run_status(const struct invocation *invocation, struct error *err)
{
	const char *format = options_get(&invocation->options, "format") ?: invocation->json ? "json" : "text";
	struct invocation formatted = *invocation;

	if (!streq(format, "text") && !streq(format, "json") && !streq(format, "prometheus"))
		return error_set(err, -EUSAGE, "--format: '%s' is not a choice: use text, json or prometheus", format);
	if (invocation->json && !streq(format, "json"))
		return error_set(err, -EUSAGE, "--json and --format %s disagree; give one of them", format);
	formatted.json = streq(format, "json");
	return list(&formatted, "status", streq(format, "text") ? render_status : render_status_prometheus, err);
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
