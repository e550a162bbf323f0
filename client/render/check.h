/* The findings of `check`, and the summary of the counts. */
#pragma once

#include "client/render/terminal.h"

void check_print(const struct terminal *terminal, const json_t *result);
void check_print_files(const struct terminal *terminal, const json_t *result);
/* Their parts: a `summary` object in llvm-profdata's words, and a result's findings with the verdict. */
void check_print_summary(FILE *out, const json_t *summary);
void check_print_findings(const struct terminal *terminal, const json_t *result);
