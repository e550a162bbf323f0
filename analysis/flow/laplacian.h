/*
 * Solves for the potentials of a network of conductances, by eliminating one node at a time. Flow graphs are nearly
 * trees, so that takes about linear time. The pivots are sums without a difference, so conductances may be of any size.
 */
#pragma once

#include "common/base/vec.h"

/* The node whose potential is 0. Every other must be joined to it, directly or not. */
#define NODE_GROUND 0

struct node_pair {
	uint32_t from, to;
};

struct laplacian;

/* Plans the elimination. The pairs may repeat, and are borrowed until it is freed. */
struct laplacian *laplacian_new(uint32_t node_count, const struct node_pair *pairs, size_t pair_count);
void laplacian_free(struct laplacian *laplacian);
DEFINE_CLEANUP(struct laplacian *, laplacian_free)

/*
 * Takes a positive conductance for each pair, and replaces the current that is fed into each node by its potential.
 * Where the network is so dense that this would cost more than linear time, some nodes are held at 0.
 */
void laplacian_solve(struct laplacian *laplacian, const double *conductances, double *currents);
