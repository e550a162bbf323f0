/* The result of `deadcode`, asked with `why`, as text. */
#pragma once

#include "client/render/terminal.h"

void why_print(const struct terminal *terminal, const json_t *report);
