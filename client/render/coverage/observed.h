/* The opening of every report on coverage: what was observed, for how long, and what was missed. */
#pragma once

#include "client/render/terminal.h"

/* Prints a binary's `observed` (see docs/reference/json.md) in whole lines. The caller prints the heading. */
void observed_print(const struct terminal *terminal, const json_t *observed);
