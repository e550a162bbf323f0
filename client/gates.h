/* The gates of `deadcode`, and its --check-diff. */
#pragma once

#include "client/command.h"

/* Puts the options into `params`. The diff is opened as the last of `texts`, so call it after all that opens one. */
int gates_put_options(const struct options *given, json_t *params, struct fd_list *texts, struct error *err);
/* Asks for the check that `params` describes, and prints it. `output` is NULL for stdout. Returns the exit status. */
int gates_check_diff(const struct invocation *asking, json_t *params, const char *output, struct error *err);
