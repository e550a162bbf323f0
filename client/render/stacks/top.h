/* The result of `top` as a table. */
#pragma once

#include "client/render/terminal.h"

void top_print(const struct terminal *terminal, const json_t *result);
void top_print_rows(const struct terminal *terminal, const json_t *result);
void top_print_over_time(const struct terminal *terminal, const json_t *result);
