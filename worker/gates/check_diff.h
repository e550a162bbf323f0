/* The answer to `deadcode --check-diff`. */
#pragma once

#include "analysis/coverage/deadcode/review.h"
#include "analysis/coverage/deletion/deletion.h"
#include "worker/query.h"

/* The review has run. The reply gets the totals, and the client's file the rest, in `format`, which may be NULL. */
int check_diff_answer(struct query *query, const char *host, const struct review *review,
		      const struct unified_diff *diff, const char *format, struct error *err);
