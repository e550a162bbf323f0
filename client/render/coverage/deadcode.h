/* The result of `deadcode`, asked with a `limit`, as text. */
#pragma once

#include "client/render/terminal.h"

#define DEADCODE_SUPPLY_SYMBOLS                                                                                        \
	"To judge their source, build all of the program with -g. Then install its debug package, or give `profctl "   \
	"symbols` the unstripped file, or the binary and its debug file."

/* `source_root` is where to look for source files, or NULL. */
void deadcode_print(const struct terminal *terminal, const json_t *report, const char *source_root);
