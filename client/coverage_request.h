/* What the commands that ask for `coverage` or `deadcode` share. */
#pragma once

#include "client/command.h"

/* Puts --min-watched and --ignore into the parameters, and opens the ignore files for the worker. */
int deadcode_put_options(const struct invocation *invocation, json_t *params, struct fd_list *texts, struct error *err);

/* Has the worker write the whole report in that format. Returns a descriptor for it, or -errno. Prints no warnings. */
int report_ask_as_file(const struct invocation *invocation, const char *method, json_t *params, const char *format,
		       json_t **ret_result, struct error *err);
int report_copy(int fd, FILE *out, struct error *err);
