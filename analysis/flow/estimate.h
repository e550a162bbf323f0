/* Estimates how often each block, jump and call ran, from IP samples, the flow graphs and call stacks. */
#pragma once

#include "analysis/binary/code/program.h"
#include "common/model/stack.h"

/* The count of code that has one sample on each instruction. It is large, so that a single sample does not vanish. */
#define FLOW_SCALE 100

/*
 * The calls into, within and out of a binary that the stacks show. `from` is the last byte of the call and `to` an
 * address in the callee, at link time; an end elsewhere is ADDRESS_FOREIGN. Weights are in stacks of the mean period.
 */
struct counts call_edges_of(const struct stacks *stacks, int64_t binary_id, const struct layout *layout);

/*
 * Makes the ranges and branches, calls included, that best explain the samples, so that they can be used as if they
 * were from branch records. The call edges may be empty; indirect calls then have no targets. About linear in the code.
 */
int flow_estimate(struct program *program, const struct counts *samples, const struct counts *call_edges,
		  struct profile *ret, struct error *err);

/* Only what was seen, for judging whether it is enough: each sampled block is a range, with the mean of its
 * instructions. */
int flow_spread(struct program *program, const struct profile *profile, struct profile *ret, struct error *err);
