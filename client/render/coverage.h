/* The result of `coverage` on stdout: for each binary what was observed, the totals, and a list for each state. */
#pragma once

#include "common/json.h"

void coverage_print(const json_t *result);
