/* The result of `density` as a verdict, advice and a table for each binary. */
#pragma once

#include "client/render/terminal.h"

void density_print(const struct terminal *terminal, const json_t *result);
