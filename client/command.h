/* A profctl command: its options, and how it asks. */
#pragma once

#include "client/session.h"
#include "common/options.h"

/* A gate the user asked for did not hold. */
#define EXIT_GATE 3

struct invocation {
	const struct command *command;
	struct options options; /* global options, the selector and the command's own; operands follow the command */
	bool json;
	const int *output_fd; /* set by a command whose answer comes as a file */
};

struct command {
	const char *name;
	const char *operands; /* for the usage line, or NULL if it takes none */
	const char *summary;
	bool selects;			   /* takes --pid, --binary, --since and the rest */
	bool edits;			   /* changes the database, which --db then creates */
	bool runs_program;		   /* its first operand ends the options */
	const struct option_spec *options; /* or NULL */
	/* Returns the exit status, or a negative errno. */
	int (*run)(const struct invocation *invocation, struct error *err);
};

extern const struct option_spec global_options[], selector_options[];

/* Connects to the daemon, or with --db starts a child that serves the file. */
int command_open(const struct invocation *invocation, struct session *session, struct error *err);
void command_print_warnings(const json_t *result);

/* New parameters that hold the selector's options. */
int command_selector(const struct invocation *invocation, json_t **ret, struct error *err);
/* Opens, asks once and closes. Serves the operands, --binary and --symfs meanwhile. Prints the result's warnings on
 * stderr. */
int command_ask(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
		struct error *err);
/* The same, but leaves the warnings to the caller. */
int command_ask_silently(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
			 struct error *err);
void command_print_json(FILE *out, const json_t *result);

extern const struct command command_annotate;
extern const struct command command_coverage;
extern const struct command command_deadcode, command_export;
extern const struct command command_density;
extern const struct command command_fleet;
extern const struct command command_status, command_doctor, command_binaries, command_processes, command_top,
	command_heatmap, command_record;
extern const struct command command_import, command_boost;
extern const struct command command_diff;
extern const struct command command_check;
extern const struct command command_hosts, command_merge, command_snapshot;
extern const struct command command_push;
extern const struct command command_report;
extern const struct command command_watch, command_unwatch;
