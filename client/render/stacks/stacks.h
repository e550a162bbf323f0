/* Draws the replies of the `stacks` method. */
#pragma once

#include "client/render/terminal.h"

void stacks_print(const struct terminal *terminal, const json_t *result);
/* A sentence on how complete the result's `stacks` are. The caller frees it. */
char *stacks_completeness(const json_t *result);
