/* The opening of every report on coverage: what was observed, for how long, and what was missed. */
#pragma once

#include "common/json.h"

/* Prints a binary's `observed` (see analysis/coverage.h) to stdout, in whole lines. The caller prints the heading. */
void render_observed(const json_t *observed);
