/* A reviewed dead-code report (client/deadcode/review.h) as text, CSV and lcov. */
#pragma once

#include "client/render/terminal.h"

/* Lists at most `limit` functions in each part. */
void deadcode_print(const struct terminal *terminal, const json_t *report, size_t limit);
void deadcode_write_csv(FILE *out, const json_t *report);
/* Needs each binary's `others`. Returns how many dead functions it had to leave out for want of a source line. */
size_t deadcode_write_lcov(FILE *out, const json_t *report);
