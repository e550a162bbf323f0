/* The result of `coverage` on stdout: for each binary what was observed, the totals, and a list for each state. */
#pragma once

#include "client/render/terminal.h"

/* The title of one of `binaries`, and what was observed of it. */
void coverage_print_heading(const struct terminal *terminal, const json_t *binary);
void coverage_print(const struct terminal *terminal, const json_t *result);
