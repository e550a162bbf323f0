/* Prepares a reply of `annotate` for a reader. */
#pragma once

#include "common/base/wire/json_list.h"

/*
 * Sets `hidden` on all but the hottest blocks of a long function, and on those outside the inlined function that was
 * asked for. Then `excerpt` { blocks, share } says what is left.
 */
void annotate_hide_cold(json_t *result);
/* Gives instructions the `source` text of their lines, where the file is at hand and fits. `root` may be NULL. */
void annotate_add_source(json_t *result, const char *root);
