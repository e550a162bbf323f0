/* From the verdicts on blocks to those on source lines, and to dead regions. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "analysis/coverage/lines/line_coverage.h"

/* Replaces `lines` and `regions` by what follows from `blocks`. Linear in the size of the block table. */
void line_coverage_judge_source(const struct survey *survey, struct line_coverage *coverage);
