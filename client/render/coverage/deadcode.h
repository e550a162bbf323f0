/* The result of `deadcode`, asked with a `limit`, as text. */
#pragma once

#include "client/render/terminal.h"

#define DEADCODE_SUPPLY_SYMBOLS                                                                                        \
	"To judge their source, install the debug package or build all of the program with -g, and run `profctl "      \
	"watch` on it again."

void deadcode_print(const struct terminal *terminal, const json_t *report);
