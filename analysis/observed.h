/* What the evidence on a binary rests on, and what it has missed. */
#pragma once

#include "analysis/binary/survey.h"
#include "analysis/watch_time.h"
#include "common/json.h"

/* A new object: `observed` of analysis/coverage.h. The list is sorted, and `time` is that of the evidence within the
 * span. */
json_t *observed_describe(const struct survey *survey, const struct evidence_list *evidence, struct time_span span,
			  struct watch_time time);
