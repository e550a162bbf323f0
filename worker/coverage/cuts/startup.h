/* The code of a dead-code report that ran only at start-up, by source file. */
#pragma once

#include <jansson.h>

#include "analysis/coverage/deadcode/deadcode.h"

/* At most `limit` files: first those in which nothing else ran, and then by the size of their code. */
json_t *startup_files_describe(const struct deadcode_report *report, uint64_t limit);
