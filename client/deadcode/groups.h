/* Ranks the functions of a dead-code report by directory and file, or else by namespace. O(n log n). */
#pragma once

#include "common/base/wire/json.h"

/*
 * [{kind, name, functions, bytes, files}], each file being {name, functions, bytes, members}, the largest first.
 * Members are positions in `functions`. A namespace has one file, whose name is empty.
 */
json_t *deadcode_groups(const json_t *functions);

/* Counts a function in an object's `functions` and `bytes`. */
void deadcode_count(json_t *amount, const json_t *function);
