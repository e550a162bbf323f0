#include "client/command.h"
#include "client/render/coverage/watches.h"
#include "client/watching.h"

static const struct option_spec options[] = {
	{ "lines", NULL, "probe basic blocks too, to learn which lines and inlined functions never run" },
	{ "no-lines", NULL, "go back to probing functions alone" },
	{ "rearm", NULL, "forget which functions have run on this host, and start afresh" },
	{ "resume", NULL, "arm it again after a crash has suspended the watch" },
	{ "unprotected", NULL, "watch even if readers of the file cannot be kept from the probes" },
	{ NULL },
};

static void print_blinding(const json_t *watch, const char *key, const char *cause, const char *remedy,
			   const char *time)
{
	const json_t *pids = json_object_get(watch, key);

	if (!json_array_size(pids))
		return;
	printf("  %s: PID", cause);
	json_each_at(i, pid, pids)
		printf("%s %d", i ? "," : "", (int)json_integer_value(pid));
	printf(".\n  %s: until then no %s counts.\n", remedy, time);
}

static void print_watches(const struct terminal *terminal, const json_t *result)
{
	const json_t *watches = json_object_get(result, "watches");

	json_each(watch, watches) {
		CLEANUP(freep) char *summary = watch_summary(watch);

		printf("%s: %s\n", json_get_text(watch, "path"), summary);
		print_blinding(watch, "unseen_pids", "It started without the probes, so its start-up went unseen",
			       "Restart it once", "watched time");
		print_blinding(watch, "unseen_block_pids", "It started before its blocks were probed",
			       "Restart it once", "time for lines");
		print_blinding(watch, "copy_pids", "A copy or an earlier build of it is running without probes",
			       "Watch that file too, or restart it", "watched time");
	}
	if (!json_array_size(watches))
		puts("Nothing is watched. To begin: profctl watch PATH");
}

static int run_watch(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	const struct options *given = &invocation->options;
	json_auto_t *result = NULL;
	bool has_flag = false;

	for (const struct option_spec *option = options; option->name; option++)
		has_flag |= options_get(given, option->name) != NULL;
	if (options_get(given, "lines") && options_get(given, "no-lines"))
		return error_set(err, -EUSAGE, "--lines and --no-lines contradict each other; give one");
	if (given->operands.count > 1 || (has_flag && !given->operands.count))
		return error_set(err, -EUSAGE, "watch takes the path of one program or shared library");
	if (command_open(invocation, false, &session, err) < 0 ||
	    (given->operands.count ? watching_start(&session, given->operands.items[0], given, &result, err)
				   : session_call(&session, "watch", NULL, NULL, &result, err)) < 0)
		return err->code;
	command_print_warnings(result);
	command_print(invocation, print_watches, result);
	return 0;
}

static int run_unwatch(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;

	if (invocation->options.operands.count != 1)
		return error_set(err, -EUSAGE, "unwatch takes one path; `profctl watch` lists them");

	CLEANUP(freep) char *path = watching_path(invocation->options.operands.items[0]);
	json_auto_t *params = json_pack("{so}", "path", json_text(path)), *result = NULL;
	/* The file may be gone. If it is not, it identifies a watch that was asked for under another name. */
	CLEANUP(closep) int fd = open_regular(path);

	if (command_open(invocation, false, &session, err) < 0 ||
	    session_call_with_file(&session, "unwatch", params, fd, &result, err) < 0)
		return err->code;
	command_print_warnings(result);
	if (invocation->json)
		command_print_json(stdout, result);
	else
		printf("%s is no longer watched; its evidence is kept\n", json_get_text(result, "path"));
	return 0;
}

const struct command command_watch = {
	.name = "watch",
	.operands = "[PATH]",
	.summary = "probe a binary's functions to learn which never run; without PATH, list",
	.options = options,
	.run = run_watch,
};

const struct command command_unwatch = {
	.name = "unwatch",
	.operands = "PATH",
	.summary = "lift a binary's probes",
	.run = run_unwatch,
};
