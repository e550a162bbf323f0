/* What the commands that ask for `coverage` or `deadcode` share. */
#pragma once

#include "client/command.h"

/* Puts --min-watched and --ignore into the parameters, and opens the ignore files for the worker. */
int deadcode_put_options(const struct invocation *invocation, json_t *params, struct fd_list *texts, struct error *err);

/* Copies a report that command_ask_for_file() has returned. */
int report_copy(int fd, FILE *out, struct error *err);
