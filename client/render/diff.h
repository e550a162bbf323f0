/* Draws the result of `diff`. */
#pragma once

#include "common/json.h"

void diff_print(FILE *out, const json_t *result);
