#pragma once

#include "analysis/coverage/deadcode/review.h"
#include "analysis/coverage/deletion/unified_diff.h"
#include "worker/query.h"

/* Reads the gates of `deadcode` but fail_over, and the diff, which is the client's text of that number. */
int gates_read_params(struct query *query, size_t diff_number, struct review *review, struct unified_diff *diff,
		      struct error *err);
