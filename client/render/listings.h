/* The text forms of `binaries`, `processes` and `status`. */
#pragma once

#include "client/render/terminal.h"

void binaries_print(const struct terminal *terminal, const json_t *result);
void hosts_print(const struct terminal *terminal, const json_t *result);
void processes_print(const struct terminal *terminal, const json_t *result);
void status_print(const struct terminal *terminal, const json_t *result);
void status_print_prometheus(const struct terminal *terminal, const json_t *result);
