/* Verdicts beside the source text. */
#pragma once

#include "client/render/terminal.h"
#include "client/source_file.h"

/* The whole file, with a mark on each line. `source` is that member of a binary of `coverage`. */
void source_print_marked(const struct terminal *terminal, const json_t *source, const struct source_file *file);
/* The `regions` of a binary of `deadcode`, with their source where it is found. `root` may be NULL. */
void regions_print(const struct terminal *terminal, const json_t *binary, const char *root);
