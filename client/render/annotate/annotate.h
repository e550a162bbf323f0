/* Draws the replies of the `annotate` method. */
#pragma once

#include "client/render/terminal.h"
#include "common/base/text/quantity.h"

void annotate_print(const struct terminal *terminal, const json_t *result);
void annotate_print_dot(FILE *out, const json_t *result);
void annotate_print_drift(const struct terminal *terminal, const json_t *result);

/* A sentence on where the compiler's figures come from, by the report's `beliefs`. */
const char *annotate_beliefs_note(const json_t *report);
/* What IP samples prove of a successor's probability, such as "at most 12%", or "" if nothing. */
struct label annotate_bounds_label(const json_t *successor);
bool annotate_never_ran(const json_t *block);
