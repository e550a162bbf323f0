/* Turns cuts of a dead-code report into a patch of C and C++ source. docs/reference/patches.md has the rules. */
#pragma once

#include "common/base/text/options.h"
#include "common/base/wire/json.h"

/* Checks the options, and if a patch is wanted, changes the parameters to ask for all that it needs in the reply. */
int patch_put_options(const struct options *given, bool wanted, json_t *params, struct error *err);
/* What is left out and what is left to edit goes to stderr. On failure nothing is written. */
int patch_write(FILE *out, const json_t *report, const struct options *given, struct error *err);
