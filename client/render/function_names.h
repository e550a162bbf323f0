/* The names of functions as text reports show them: short, but different for different functions. They must be inert.
 */
#pragma once

#include "client/render/terminal.h"
#include "common/base/vec.h"

/* Shortens in place each name in a result, as far as leaves it unlike every other. For text, never for JSON. */
void function_names_shorten(json_t *result);

/* A copy of at most that width, which keeps the end of the name itself. The caller frees it. */
char *function_name_fit(const char *name, size_t width);
/* Fits each `stride`th of the cells, from `first` on. Those that would then look alike stay too wide instead. */
void function_names_fit(struct strings *cells, size_t first, size_t stride, size_t width);
