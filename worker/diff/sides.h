/* The two selections that `diff` compares: of one event and one kind of count, with no sample in both. */
#pragma once

#include "analysis/diff/diff.h"
#include "worker/select/selection.h"

struct diff_sides {
	struct query *query;		  /* borrowed */
	struct selector base;		  /* what the request overrides for the before side */
	struct selector selectors[SIDES]; /* the before side borrows its lists */
	struct strings names;		  /* those that the selectors do not borrow from the request */
	json_t *warnings[SIDES];
	struct selection selections[SIDES];
	bool whole; /* --binary stands for the processes that ran it, and so is not in the selections' filters */
	struct store_filter asked[SIDES]; /* the filters with it */
	enum count_kind kind;
};

/* `sides` is zeroed. Adds before, after (selector, basis), source and notes to the result. */
int diff_sides_resolve(struct query *query, json_t *result, struct diff_sides *sides, struct error *err);
void diff_sides_clear(struct diff_sides *sides);
