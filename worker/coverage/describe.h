/* Verdicts, and what they rest on, as JSON. docs/reference/json.md describes the fields. Each gives a new value. */
#pragma once

#include "analysis/coverage/coverage.h"
#include "common/base/wire/json.h"

json_t *code_size_describe(struct code_size size);
json_t *observed_describe(const struct coverage *coverage);
/* Fields that have nothing to say are left out, since a report can hold a million of these. */
json_t *verdict_describe(const struct coverage *coverage, const struct verdict *verdict);
