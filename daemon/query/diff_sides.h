/* The two selections that `diff` compares: of one event and one kind of count, with no sample in both. */
#pragma once

#include "analysis/diff.h"
#include "daemon/query/selection.h"

/* Never moved, as each selection points to its query. */
struct diff_sides {
	json_t *params[SIDES];
	struct query queries[SIDES]; /* the request's, each with its own selector and warnings */
	struct selection selections[SIDES];
	enum count_kind kind;
};

/* `sides` is zeroed. Adds before, after (selector, basis), source and notes to the result. */
int diff_sides_resolve(struct query *query, json_t *result, struct diff_sides *sides, struct error *err);
/* Hands each side's warnings to the request. */
void diff_sides_pass_warnings(const struct diff_sides *sides, struct query *query);
void diff_sides_clear(struct diff_sides *sides);
