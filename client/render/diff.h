/* Draws the result of `diff`. */
#pragma once

#include "client/render/terminal.h"

void diff_print(const struct terminal *terminal, const json_t *result);
/* In SVG. The result must have a `tree`. */
void diff_print_flame(const struct terminal *terminal, const json_t *result);
