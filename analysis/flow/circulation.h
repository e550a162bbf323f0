/*
 * The most likely flow through a network in which each node passes on what it gets. An arc with the flow x is expected
 * to be seen `exposure` × x times, by a Poisson law, and was `seen` so often. In a very dense part of the network, as
 * in a threaded interpreter, the arcs may go by their own sightings alone.
 */
#pragma once

#include "analysis/flow/laplacian.h"

struct arc {
	double seen, exposure; /* both above 0 */
	double flow;	       /* above 0: a guess at first, and then the result */
	double price;	       /* the solver's; 0 at first */
};

/* All zeroes but for `node_count`, which includes NODE_GROUND, is an empty one. Each arc must lie on a cycle. */
struct circulation {
	uint32_t node_count;
	VEC(struct node_pair) ends; /* of each arc */
	VEC(struct arc) arcs;
	struct laplacian *laplacian;
	double *potentials;
};

/* Returns its position. Only before the first step. */
uint32_t circulation_add(struct circulation *circulation, uint32_t from, uint32_t to, struct arc arc);
/*
 * One step of Newton's method, in about linear time. A flow changes at most about tenfold. `seen` and `exposure` may be
 * changed between steps. `slack` is added to each `seen`: let it fall to 0, so that no flow is squeezed out too early.
 */
void circulation_step(struct circulation *circulation, double slack);
void circulation_clear(struct circulation *circulation);
