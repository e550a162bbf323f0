#pragma once

#include "client/render/terminal.h"
#include "common/base/wire/json.h"

void render_lacking_symbols(const struct terminal *terminal, const json_t *result);
void render_added_symbols(const struct terminal *terminal, const json_t *result);
