/* Trees of calls in replies. docs/reference/json.md has the fields. */
#pragma once

#include "worker/stacks/symbolizer.h"

/*
 * { frames, nodes } of the nodes in `order`, as from call_tree_hottest(), and in that order. Shares are of `whole`, a
 * weight. The list is flat, because stacks are deeper than JSON parsers go.
 */
json_t *json_call_tree(const struct selection *selection, const struct named_stacks *named,
		       const struct call_tree *tree, const struct call_order *order, double whole);
/* How many stacks there are, how many are complete, and why the others are not. */
json_t *json_stack_ends(const struct stacks *stacks);
