/* The first screen of a dead-code report, and its lists of cuts. */
#pragma once

#include "client/render/terminal.h"

/* A row for each program, and the largest cuts of them all. */
void overview_print(const struct terminal *terminal, const json_t *report);
/* The `cuts` of one binary, with their sites. */
void cuts_print(const struct terminal *terminal, const json_t *binary);
