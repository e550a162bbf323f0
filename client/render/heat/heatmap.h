/* Draws the result of `heatmap`. */
#pragma once

#include "client/render/terminal.h"

#define HEATMAP_STORED_HEADING "Stored heatmaps of all processes. Shares are of each binary's own heat."
/* In a row's cells, in place of a level. */
#define CELL_NEVER_RAN '_'
#define NEVER_RAN_WORDS "mostly never ran while watched"

/* Adds the parameters that ask for maps which fit the terminal beside the text around them. */
void heatmap_fit(const struct terminal *terminal, json_t *params);
/* `result` answers `params`. */
void heatmap_print(const struct terminal *terminal, const json_t *params, const json_t *result);

/* Whether any cell of the result is CELL_NEVER_RAN. */
bool heatmap_has_never_ran(const json_t *result);

/* Sentences on what is unusual about one of `binaries` or missing from its map, or "". The caller frees them. */
char *heatmap_caveats(const json_t *result, const json_t *binary);

/* llvm-bolt-heatmap's files for one of `binaries`, with its buckets. None appears until all are written. */
int heatmap_write_bolt(const json_t *binary, const char *prefix, uint64_t line_size, struct error *err);

/* What goes before a figure of a working set's step: "at least " unless the step's field `settled` is true. */
const char *heatmap_at_least(const json_t *step, const char *settled);
/* What has the share to print beside a row: its hottest function, or else the row itself. */
const json_t *heatmap_row_label(const json_t *row);
