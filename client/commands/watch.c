#include <sys/stat.h>

#include "client/command.h"
#include "client/render/coverage/watches.h"
#include "client/watching.h"

#define TARGET_OPTIONS                                                                                                 \
	{ "unit", "NAME...", "the programs, libraries and plug-ins of a systemd unit" },                               \
		{ "container", "NAME...", "those of the containers with this name, now and later" },                   \
		{ "image", "NAME...", "those of the containers of this image, under any tag" },                        \
		{ "cgroup", "PATH...", "those of a cgroup, and of the cgroups below it" },                             \
	{                                                                                                              \
		"pid", "N...", "those of a process and its descendants"                                                \
	}

static const struct option_spec target_options[] = { TARGET_OPTIONS, { NULL } };

static const struct option_spec options[] = {
	TARGET_OPTIONS,
	{ "dry-run", NULL, "say what would be armed, what it would cost and what would be refused" },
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
		if (json_get_count(watch, "slices") > 1)
			print_blinding(watch, "unseen_block_pids", "It started before this slice was probed",
				       "Restart it once", "watched time");
		else if (!json_get_bool(watch, "too_many_blocks"))
			print_blinding(watch, "unseen_block_pids", "It started before its blocks were probed",
				       "Restart it once", "time for lines");
		print_blinding(watch, "copy_pids", "A copy or an earlier build of it is running without probes",
			       "Watch that file too, or restart it", "watched time");
	}
	json_each(target, json_object_get(result, "targets"))
		printf("%s: its files are watched as they appear\n", json_string_value(target));
	if (!json_array_size(watches) && !json_array_size(json_object_get(result, "targets")))
		puts("Nothing is watched. To begin: profctl watch PATH");
}

/* Absolute paths of files, and names of targets. A slash at the end marks a directory, even one that is gone. */
static struct strings list_named(const struct options *given)
{
	struct strings names = { 0 };
	struct stat status;

	vec_each(operand, &given->operands) {
		CLEANUP(freep) char *path = watching_path(*operand);
		const bool is_directory =
			stat(path, &status) == 0 ? S_ISDIR(status.st_mode) : path[strlen(path) - 1] == '/';

		vec_push(&names, xasprintf("%s%s", is_directory ? "directory:" : "", path));
	}
	vec_each(option, &given->given)
		for (const struct option_spec *kind = target_options; kind->name; kind++)
			if (streq(option->name, kind->name))
				vec_push(&names, xasprintf("%s:%s", kind->name, option->value));
	return names;
}

/* Adds the rows of each reply to `result`. What was armed before a failure stays so. */
static int start_all(struct session *session, const struct strings *names, const struct options *given, json_t *result,
		     struct error *err)
{
	vec_each(name, names) {
		json_auto_t *reply = NULL;
		const char *key;
		json_t *value;

		if ((**name == '/' ? watching_start : watching_start_target)(session, *name, given, &reply, err) < 0)
			return err->code;
		json_object_foreach(reply, key, value)
			if (json_array_extend(json_object_get(result, key), value) < 0)
				json_object_set(result, key, value);
	}
	return 0;
}

static int run_watch(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	const struct options *given = &invocation->options;
	CLEANUP(strings_clear) struct strings names = list_named(given);
	json_auto_t *result = names.count ? json_object() : NULL;
	bool has_flag = false;

	for (const struct option_spec *option = options; option->name; option++)
		has_flag |= options_get(given, option->name) != NULL;
	if (options_get(given, "lines") && options_get(given, "no-lines"))
		return error_set(err, -EUSAGE, "--lines and --no-lines contradict each other; give one");
	if (has_flag && !names.count)
		return error_set(
			err, -EUSAGE,
			"watch takes the path of a program, library or directory, or --unit, --cgroup or --pid");
	if (command_open(invocation, false, &session, err) < 0 ||
	    (names.count ? start_all(&session, &names, given, result, err)
			 : session_call(&session, "watch", NULL, NULL, &result, err)) < 0)
		return err->code;
	command_print_warnings(result);
	command_print(invocation, options_get(given, "dry-run") ? watches_print_planned : print_watches, result);
	return 0;
}

static int end_watch(const struct invocation *invocation, struct session *session, const char *name, struct error *err)
{
	json_auto_t *params = json_pack("{so}", *name == '/' ? "path" : "target", json_text(name)), *result = NULL;
	/* The file may be gone. If it is not, it identifies a watch that was asked for under another name. */
	CLEANUP(closep) int fd = *name == '/' ? open_regular(name) : -1;

	if (session_call_with_file(session, "unwatch", params, fd, &result, err) < 0)
		return err->code;
	command_print_warnings(result);
	if (invocation->json)
		command_print_json(stdout, result);
	else
		printf("%s is no longer watched; its evidence is kept\n", json_get_text(result, "path"));
	return 0;
}

static int run_unwatch(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	CLEANUP(strings_clear) struct strings names = list_named(&invocation->options);

	if (!names.count)
		return error_set(err, -EUSAGE,
				 "unwatch takes a path, --unit, --cgroup or --pid; `profctl watch` lists them");
	if (command_open(invocation, false, &session, err) < 0)
		return err->code;
	vec_each(name, &names)
		if (end_watch(invocation, &session, *name, err) < 0)
			return err->code;
	return 0;
}

const struct command command_watch = {
	.name = "watch",
	.operands = "[PATH|DIR]...",
	.summary = "probe a binary's functions to learn which never run; without PATH, list",
	.options = options,
	.run = run_watch,
};

const struct command command_unwatch = {
	.name = "unwatch",
	.operands = "[PATH|DIR]...",
	.options = target_options,
	.summary = "lift a binary's probes",
	.run = run_unwatch,
};
