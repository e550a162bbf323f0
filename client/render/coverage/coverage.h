/* The result of `coverage` on stdout: for each binary what was observed, the totals, and a list for each state. */
#pragma once

#include "client/render/terminal.h"

void coverage_print(const struct terminal *terminal, const json_t *result);
