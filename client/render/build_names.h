/* How reports name a binary, so that two builds of one program never look alike. The caller frees each name. */
#pragma once

#include "common/base/wire/json.h"

/* What tells the build from the others, and what --binary takes: mostly the start of its build-id. May be "". */
char *build_label(const json_t *binary);
/* "path (label)". */
char *build_title(const json_t *binary);
/* The file name in the field `key` of one of `all`, with the label if another build among them has that name too. */
char *build_short_name(const json_t *all, const json_t *one, const char *key);
