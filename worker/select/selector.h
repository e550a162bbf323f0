/* Turns the selector in a request's parameters into a filter on the store, or says what is wrong with it. */
#pragma once

#include "common/model/selector.h"
#include "store/counts/read.h"
#include "worker/query.h"

/* Fails on a malformed parameter. `selector` is zeroed, and must be cleared in any case. */
int selector_parse(const struct query *query, struct selector *selector, struct error *err);
/* Fails, with the next step, on an unknown or ambiguous name. It is no error if nothing passes the filter. */
int selector_resolve(struct query *query, const struct selector *selector, struct store_filter *ret, struct error *err);
/* Both of those. */
int selector_read(struct query *query, struct store_filter *ret, struct error *err);
/*
 * Different events are never added up, so this narrows the filter to the most sampled one and names it in `basis`.
 * Fails, with the next step, when there are no samples.
 */
int selector_choose_event(struct query *query, struct store_filter *filter, struct basis *basis, struct error *err);
