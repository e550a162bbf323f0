/* The result of `deadcode`, asked with a `limit`, as text. */
#pragma once

#include "client/render/terminal.h"

/* What to do about the functions of a binary that lack debug information. */
const char *deadcode_symbols_advice(const json_t *binary);

/* `source_root` is where to look for source files, or NULL. Unless `detailed`, many programs get only a row each. */
void deadcode_print(const struct terminal *terminal, const json_t *report, const char *source_root, bool detailed);
