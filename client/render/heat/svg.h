/* The result of `heatmap` as one SVG picture, with no script and nothing loaded from outside. */
#pragma once

#include "common/base/wire/json.h"

/* Adds the parameters that make a reply fit the picture. `line_size` is 0 for the default. */
void heatmap_svg_fit(json_t *params, uint64_t line_size);

/*
 * `result` answers those parameters. `listing` is a reply without them, whose `functions` are shown; it may be NULL.
 * What does not fit the picture's bounds is left out, with a note.
 */
void heatmap_write_svg(FILE *out, const json_t *result, const json_t *listing);
