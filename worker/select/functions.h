/* Which functions of a binary --function means. */
#pragma once

#include "analysis/heat/function_heat.h"
#include "worker/select/selection.h"

/*
 * A name that a report has shortened may also fit functions that were not in the report. It then means the hottest,
 * with a warning that gives the full name.
 */
struct function_list functions_named(const struct selection *selection, const struct loaded *loaded, const char *name);
