/* A profctl command: its options, and how it asks. */
#pragma once

#include "client/render/terminal.h"
#include "client/session.h"
#include "common/base/text/options.h"

/* A gate the user asked for did not hold. */
#define EXIT_GATE 3

/* The most rows that a --limit of a ranking may ask for. */
#define MAX_RANKED 100000

/* Every table of names for command_get_format() starts with these. */
enum {
	FORMAT_TEXT,
	FORMAT_JSON
};

struct invocation {
	struct options options; /* global options, the selector and the command's own; operands follow the command */
	bool json;
	const int *output_fd;	     /* set by a command whose answer comes as a file */
	const struct fd_list *texts; /* set by a command that has opened text files for the worker */
};

struct command {
	const char *name;
	const char *operands; /* for the usage line, or NULL if it takes none */
	const char *summary;
	bool selects;			   /* takes --pid, --binary, --since and the rest */
	bool runs_program;		   /* its first operand ends the options */
	const struct option_spec *options; /* or NULL */
	/* Returns the exit status, or a negative errno. */
	int (*run)(const struct invocation *invocation, struct error *err);
};

extern const struct option_spec global_options[], selector_options[];

/* Connects to the daemon, or with --db starts a child that serves the file, and may write it if `edits`. */
int command_open(const struct invocation *invocation, bool edits, struct session *session, struct error *err);
void command_print_warnings(const json_t *result);

/* New parameters that hold the selector's options. */
int command_selector(const struct invocation *invocation, json_t **ret, struct error *err);
/* A new array of every PID that --pid gives, once each. Each value may be a list, as pgrep prints it. */
int command_get_pids(const struct options *options, uint64_t min, json_t **ret, struct error *err);
/* If the option is given, puts its number, from 1 to `max`, under its name with underscores for dashes. */
int command_put_number(const struct invocation *invocation, const char *name, uint64_t max, json_t *params,
		       struct error *err);
/* The position of --format among `count` names. --json means --format json. */
int command_get_format(const struct invocation *invocation, const char *const *names, size_t count, unsigned *ret,
		       struct error *err);
/* Opens, asks once, prints the warnings and closes. Serves the operands, --binary and --symfs meanwhile. */
int command_ask(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
		struct error *err);
/* The same, but leaves the warnings to the caller. */
int command_ask_silently(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
			 struct error *err);
/* The same for an answer that comes as a file, which messages call `what`. Returns its descriptor, or -errno. */
int command_ask_for_file(const struct invocation *invocation, const char *method, json_t *params, const char *what,
			 json_t **ret, struct error *err);
void command_print_json(FILE *out, const json_t *result);

typedef void renderer(const struct terminal *terminal, const json_t *result);
/* On stdout: as JSON with --json, and else through `render`. */
void command_print(const struct invocation *invocation, renderer *render, const json_t *result);
/* The same for a result that lists functions. For text, their names are shortened in place. */
void command_print_functions(const struct invocation *invocation, renderer *render, json_t *result);

extern const struct command command_annotate, command_binaries, command_boost, command_check, command_coverage,
	command_deadcode, command_density, command_diff, command_doctor, command_export, command_fleet, command_forget,
	command_heatmap, command_hosts, command_import, command_merge, command_processes, command_push, command_record,
	command_report, command_snapshot, command_stacks, command_status, command_symbols, command_top, command_unwatch,
	command_watch;
