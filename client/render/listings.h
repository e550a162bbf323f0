/* The text forms of `binaries`, `processes` and `status`. */
#pragma once

#include "client/render/terminal.h"

void render_binaries(const struct terminal *terminal, const json_t *result);
void render_hosts(const struct terminal *terminal, const json_t *result);
void render_processes(const struct terminal *terminal, const json_t *result);
void render_status(const struct terminal *terminal, const json_t *result);
void render_status_prometheus(const struct terminal *terminal, const json_t *result);
