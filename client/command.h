/* A profctl command: its options, and how it asks. */
#pragma once

#include "common/json.h"
#include "common/options.h"

/* A gate the user asked for did not hold. */
#define EXIT_GATE 3

struct invocation {
	struct options options; /* global options, the selector and the command's own; operands follow the command */
	bool json;
};

struct command {
	const char *name;
	const char *operands; /* for the usage line, or NULL if it takes none */
	const char *summary;
	bool selects;			   /* takes --pid, --binary, --since and the rest */
	const struct option_spec *options; /* or NULL */
	/* Returns the exit status, or a negative errno. */
	int (*run)(const struct invocation *invocation, struct error *err);
};

/* New parameters that hold the selector's options. */
int command_selector(const struct invocation *invocation, json_t **ret, struct error *err);
/* Asks the daemon, or with --db a child that serves the file. Prints the result's warnings on stderr. */
int command_ask(const struct invocation *invocation, const char *method, json_t *params, json_t **ret,
		struct error *err);
void command_print_json(FILE *out, const json_t *result);

extern const struct command command_status, command_doctor, command_binaries, command_processes, command_top,
	command_heatmap, command_record;
