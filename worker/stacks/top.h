/* The parts of `top` that need stacks, lines or time. */
#pragma once

#include "worker/select/selection.h"

/* Puts `by` and `rows` into the result, for the grouping of that name. */
int top_rows(const struct selection *selection, const char *name, bool inclusive, uint64_t limit, json_t *result,
	     struct error *err);
/* Gives each of the plain listing's `functions` its inclusive time, if there are stacks. */
int top_add_totals(const struct selection *selection, json_t *functions, struct error *err);
/* Puts `step_seconds`, at most about `limit` `periods`, and `deploys` into the result. */
int top_over_time(const struct selection *selection, uint64_t limit, json_t *result, struct error *err);
