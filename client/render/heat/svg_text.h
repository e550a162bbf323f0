/* Names from binaries, made fit for an SVG file: of a known width, and never taken for markup. They must be inert. */
#pragma once

#include "common/base/base.h"

/* A copy of at most that width, for the caller to free. Combining marks have none, so the bytes are bounded too. */
char *svg_shorten(const char *text, size_t columns, bool keep_end);
/* Shortened and escaped. */
void svg_put_text(FILE *out, const char *name, size_t columns);
