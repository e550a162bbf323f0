/* profctl's command line: finds the command, parses its options and turns the outcome into an exit status. */
#include "client/command.h"
#include "common/base/text/text.h"

static const struct command *const commands[] = {
	/* clang-format off */
	&command_heatmap,
	&command_top,
	&command_stacks,
	&command_diff,
	&command_check,
	&command_annotate,
	&command_density,
	&command_coverage,
	&command_deadcode,
	&command_report,
	&command_export,
	&command_binaries,
	&command_processes,
	&command_hosts,
	&command_watch,
	&command_unwatch,
	&command_forget,
	&command_boost,
	&command_record,
	&command_import,
	&command_symbols,
	&command_snapshot,
	&command_merge,
	&command_push,
	&command_fleet,
	&command_status,
	&command_doctor,
	/* clang-format on */
};

static void print_overview(FILE *out)
{
	fputs("Usage: profctl [--socket PATH | --db FILE] COMMAND [SELECTOR] [OPTION]...\n\nCommands:\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nOptions, before or after the command:\n", out);
	options_print_help(out, global_options);
	fputs("\n`profctl COMMAND --help` shows a command's options. See also profctl(1).\n", out);
}

static void print_command_help(const struct command *command)
{
	printf("Usage: profctl %s%s [OPTION]...%s%s\n\n%s: %s.\n", command->name, command->selects ? " [SELECTOR]" : "",
	       command->operands ? " " : "", command->operands ? command->operands : "", command->name,
	       command->summary);
	if (command->options) {
		puts("\nOptions:");
		options_print_help(stdout, command->options);
	}
	if (command->selects) {
		puts("\nSelector (everything, if none is given):");
		options_print_help(stdout, selector_options);
	}
	puts("\nGlobal options:");
	options_print_help(stdout, global_options);
}

/* Leaves *ret NULL if there is no word besides the global options. Takes the word out of argv. */
static int take_command(int *argc, char **argv, const struct command **ret, struct error *err)
{
	CLEANUP(options_clear) struct options before = { 0 };
	const struct option_spec *tables[] = { global_options, selector_options, NULL };

	if (options_parse(&before, tables, *argc, argv, true, err) < 0)
		return err->code;
	if (!before.operands.count)
		return 0;

	int at = *argc - (int)before.operands.count;
	struct suggestion suggestion = { .typed = argv[at] };
	if (streq(argv[at], "help")) {
		argv[at] = (char *)"--help";
		return take_command(argc, argv, ret, err);
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (streq(commands[i]->name, argv[at]))
			*ret = commands[i];
		suggestion_offer(&suggestion, commands[i]->name);
	}
	if (!*ret && suggestion.best)
		return error_set(err, -EUSAGE, "unknown command '%s'; did you mean %s?", argv[at], suggestion.best);
	if (!*ret)
		return error_set(err, -EUSAGE, "unknown command '%s'; `profctl --help` lists the commands", argv[at]);
	memmove(argv + at, argv + at + 1, (size_t)(--*argc - at) * sizeof(*argv));
	return 0;
}

static int run(int argc, char **argv, struct error *err)
{
	CLEANUP(options_clear) struct options options = { 0 };
	const struct option_spec *tables[4] = { global_options }, **next = tables + 1;
	const struct command *command = NULL;

	if (take_command(&argc, argv, &command, err) < 0)
		return err->code;
	if (command && command->options)
		*next++ = command->options;
	if (!command || command->selects)
		*next = selector_options;
	if (options_parse(&options, tables, argc, argv, command && command->runs_program, err) < 0)
		return err->code;

	bool help = options_get(&options, "help");
	if (options_get(&options, "version")) {
		puts("profctl " PROFD_VERSION);
		return 0;
	}
	if (!command) {
		print_overview(help ? stdout : stderr);
		return help ? 0 : 2;
	}
	if (help) {
		print_command_help(command);
		return 0;
	}
	/* The values stay out of the message, as one may be a URL with a password. */
	vec_each(given, &options.given)
		if (given->overridden)
			return error_set(err, -EUSAGE, "--%s is given twice, and %s takes one; keep the one you mean",
					 given->name, command->name);
	if (options.operands.count && !command->operands)
		return error_set(
			err, -EUSAGE, "%s takes no argument such as '%s'; %s", command->name, options.operands.items[0],
			command->selects ? "choose with --pid N or --binary NAME" : "--help lists its options");
	if (options_get(&options, "db") && options_get(&options, "socket"))
		return error_set(err, -EUSAGE, "give either --socket, to ask a daemon, or --db, to read a file");
	return command->run(&(struct invocation){ options, .json = options_get(&options, "json") }, err);
}

int main(int argc, char **argv)
{
	struct error err;

	json_setup();

	int r = run(argc - 1, argv + 1, &err);
	if ((fflush(stdout) != 0 || ferror(stdout)) && r >= 0)
		r = error_set(&err, -errno, "cannot write the output: %m");
	if (r >= 0)
		return r;
	log_line("%s", err.message);
	return r == -EUSAGE ? 2 : 1;
}
