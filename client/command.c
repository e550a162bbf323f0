#include "client/command.h"

#include "client/render/function_names.h"
#include "common/base/text/quantity.h"
#include "common/base/text/typed_list.h"
#include "common/base/wire/method.h"
#include "common/model/container.h"

const struct option_spec global_options[] = {
	{ "socket", "PATH", "the daemon's socket (" DEFAULT_SOCKET ")" },
	{ "db", "FILE", "use this database instead of asking a daemon" },
	{ "json", NULL, "print the result as JSON" },
	{ "version", NULL, "print the release and exit" },
	{ "help", NULL, "print this and exit" },
	{ NULL },
};

const struct option_spec selector_options[] = {
	{ "pid", "N...", "the latest process with this PID, and its descendants" },
	{ "no-children", NULL, "with --pid, leave the descendants out" },
	{ "binary", "NAME", "one binary, by path, file name or build-id" },
	{ "unit", "NAME", "the processes of a systemd unit" },
	{ "cgroup", "PATH...", "the processes in a cgroup and below it" },
	{ "comm", "NAME", "the processes with this command name" },
	{ "container", "NAME", "the containers with this name or id" },
	{ "image", "NAME", "the containers of this image" },
	{ "pod", "NAME", "the containers of this pod" },
	{ "namespace", "NAME", "the pods of this Kubernetes namespace" },
	{ "host", "NAME", "one host of a merged database, by name or id" },
	{ "since", "TIME", "from 10m or 2d ago, 2026-12-01, or an RFC 3339 time" },
	{ "until", "TIME", "up to such a time" },
	{ "event", "NAME", "one event (the most sampled)" },
	{ "symfs", "DIR", "where to look for binaries that are not at their paths" },
	{ NULL },
};

/* Our time zone and our "now" are the ones meant, so the daemon gets UTC. */
static int put_time(const struct invocation *invocation, const char *name, json_t *params, struct error *err)
{
	const char *text = options_get(&invocation->options, name);
	int64_t ns;

	if (!text)
		return 0;
	if (parse_time(text, clock_wall_ns(), &ns, err) < 0)
		return error_prefix(err, "--%s", name);
	json_put(params, name, json_exact_time(ns));
	return 0;
}

/* Processes know their cgroup by its path within the hierarchy. */
static const char *within_hierarchy(const char *path)
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified", "/sys/fs/cgroup/perf_event",
					      "/sys/fs/cgroup/systemd", "/sys/fs/cgroup" };

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
		if (starts_with(path, mounts[i]) && strchr("/", path[strlen(mounts[i])]))
			return path + strlen(mounts[i]);
	return path;
}

int command_get_pids(const struct options *options, uint64_t min, json_t **ret, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };
	json_auto_t *pids = json_array(), *seen = json_object();
	uint64_t pid;

	vec_each(given, &options->given)
		if (streq(given->name, "pid") && typed_list_split(given->value, &words, err) < 0)
			return error_prefix(err, "--pid");
	if (!words.count && options_get(options, "pid"))
		return error_set(err, -EUSAGE, "--pid: the list is empty; `pgrep NAME` finds a program's PID");
	vec_each(word, &words) {
		if (parse_number(*word, min, INT32_MAX, &pid, err) < 0)
			return error_prefix(err, "--pid");
		if (!json_object_get(seen, *word))
			json_array_append_new(pids, json_count(pid));
		json_put(seen, *word, json_true());
	}
	*ret = TAKE(pids);
	return 0;
}

int command_selector(const struct invocation *invocation, json_t **ret, struct error *err)
{
	const struct options *options = &invocation->options;
	json_auto_t *params = json_object(), *pids = NULL;

	vec_each(given, &options->given) {
		const char *value = given->value;
		bool is_path = streq(given->name, "binary") && strchr(value, '/');
		CLEANUP(freep) char *resolved = is_path ? realpath(value, NULL) : NULL;

		if (streq(given->name, "cgroup")) {
			value = within_hierarchy(value);
			json_put_another(params, "cgroup", json_textf("%s%s", *value == '/' ? "" : "/", value));
		} else if (streq(given->name, "comm")) {
			json_put(params, "comm", json_textf(strchr(value, '\\') ? "%s" : "%.15s", value));
		} else if (streq(given->name, "binary") || streq(given->name, "unit") || streq(given->name, "event") ||
			   streq(given->name, "host")) {
			json_put(params, given->name, json_text(resolved ? resolved : value));
		}
	}
	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		if (options_get(options, container_keys[i]))
			json_put(params, container_keys[i], json_text(options_get(options, container_keys[i])));
	if (command_get_pids(options, 0, &pids, err) < 0 || put_time(invocation, "since", params, err) < 0 ||
	    put_time(invocation, "until", params, err) < 0)
		return err->code;
	json_each(pid, pids)
		json_put_another(params, "pid", json_incref(pid));
	if (options_get(options, "no-children"))
		json_put(params, "no_children", json_true());
	*ret = TAKE(params);
	return 0;
}

int command_put_number(const struct invocation *invocation, const char *name, uint64_t max, json_t *params,
		       struct error *err)
{
	CLEANUP(freep) char *key = xstrdup(name);
	uint64_t number = 0;

	if (options_get_number(&invocation->options, name, 1, max, &number, err) < 0)
		return err->code;
	for (char *dash = key; (dash = strchr(dash, '-'));)
		*dash = '_';
	if (number)
		json_put(params, key, json_count(number));
	return 0;
}

int command_get_format(const struct invocation *invocation, const char *const *names, size_t count, unsigned *ret,
		       struct error *err)
{
	unsigned format = invocation->json ? FORMAT_JSON : FORMAT_TEXT;

	if (options_get_choice(&invocation->options, "format", names, count, &format, err) < 0)
		return err->code;
	if (invocation->json && format != FORMAT_JSON)
		return error_set(err, -EUSAGE, "--json and --format %s disagree; give one of them", names[format]);
	*ret = format;
	return 0;
}

int command_open(const struct invocation *invocation, bool edits, struct session *session, struct error *err)
{
	const char *database = options_get(&invocation->options, "db");
	const char *socket = options_get(&invocation->options, "socket");

	if (database)
		return session_start_child(session, edits ? "edit" : "file", (const char *[]){ "--db", database, NULL },
					   err);
	return session_connect(session, socket ? socket : DEFAULT_SOCKET, err);
}

void command_print_warnings(const json_t *result)
{
	json_each(warning, json_object_get(result, "warnings"))
		log_line("warning: %s", json_string_value(warning));
}

int command_ask_silently(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
			 struct error *err)
{
	const struct options *options = &invocation->options;
	const char *database = options_get(options, "db");
	const enum method_id id = method_find(method);
	const bool edits = id < METHODS && methods[id].flags & EDITS_DATABASE;
	const bool creates = database && edits && access(database, F_OK) < 0;
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	struct file_server files = { options_get(options, "binary"),
				     options_get(options, "symfs"),
				     options->operands.items,
				     options->operands.count,
				     invocation->output_fd,
				     invocation->texts,
				     options_get(options, "source-root") };
	CLEANUP(closedirp) DIR *tree = files.symfs ? opendir(files.symfs) : NULL;

	if (files.symfs && !tree)
		return error_set(err, -errno, "--symfs: cannot open the directory %s: %m", files.symfs);
	if (command_open(invocation, edits, &session, err) < 0)
		return err->code;
	if (session_call(&session, method, params, &files, ret, err) == 0)
		return 0;
	session_clear(&session);
	if (creates)
		unlink(database);
	return err->code;
}

int command_ask(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
		struct error *err)
{
	if (command_ask_silently(invocation, method, params, ret, err) < 0)
		return err->code;
	command_print_warnings(*ret);
	return 0;
}

int command_ask_for_file(const struct invocation *invocation, const char *method, json_t *params, const char *what,
			 json_t **ret, struct error *err)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);
	struct invocation asking = *invocation;

	if (fd < 0)
		return error_set(err, fd, "cannot make room for %s: %m", what);
	asking.output_fd = &fd;
	return command_ask_silently(&asking, method, params, ret, err) < 0 ? err->code : TAKE_FD(fd);
}

void command_print_json(FILE *out, const json_t *result)
{
	json_dumpf(result, out, JSON_STYLE);
	fputc('\n', out);
}

void command_print(const struct invocation *invocation, renderer *render, const json_t *result)
{
	struct terminal terminal = terminal_for(stdout);

	if (invocation->json)
		command_print_json(stdout, result);
	else
		render(&terminal, result);
}

void command_print_functions(const struct invocation *invocation, renderer *render, json_t *result)
{
	if (!invocation->json)
		function_names_shorten(result);
	command_print(invocation, render, result);
}
