/*
 * At the optimum, an arc's price is its exposure plus the fall in potential along it, and flow × price is `seen`. This
 * is the primal-dual interior-point method for a flow of least cost, with `seen` as the weights of the barrier.
 */
#include "analysis/flow/circulation.h"

#include <math.h>

#define SHRINK_MAX 0.2
#define GROWTH_MAX 10

uint32_t circulation_add(struct circulation *circulation, uint32_t from, uint32_t to, struct arc arc)
{
	vec_push(&circulation->ends, { from, to });
	vec_push(&circulation->arcs, arc);
	return (uint32_t)circulation->arcs.count - 1;
}

static double towards(double old, double wanted)
{
	return MAX(old * SHRINK_MAX, MIN(wanted, old * GROWTH_MAX));
}

/* By the linearized condition, at the potentials so far. */
static double next_flow(const struct arc *arc, double price, double slack)
{
	return arc->flow + (arc->seen + slack - arc->flow * price) / arc->price;
}

static double price_of(const struct circulation *circulation, size_t position)
{
	const struct node_pair ends = circulation->ends.items[position];

	return circulation->arcs.items[position].exposure + circulation->potentials[ends.from] -
	       circulation->potentials[ends.to];
}

void circulation_step(struct circulation *circulation, double slack)
{
	const size_t count = circulation->arcs.count;
	CLEANUP(freep) double *conductances = xcalloc(count + 1, sizeof(*conductances));
	CLEANUP(freep) double *surplus = xcalloc(circulation->node_count, sizeof(*surplus));

	if (!circulation->laplacian) {
		circulation->laplacian = laplacian_new(circulation->node_count, circulation->ends.items, count);
		circulation->potentials = xcalloc(circulation->node_count, sizeof(double));
		vec_each(arc, &circulation->arcs)
			arc->price = (arc->seen + slack) / arc->flow;
	}
	for (size_t i = 0; i < count; i++) {
		const struct arc *arc = &circulation->arcs.items[i];
		const double flow = next_flow(arc, price_of(circulation, i), slack);

		conductances[i] = arc->flow / arc->price;
		surplus[circulation->ends.items[i].from] += flow;
		surplus[circulation->ends.items[i].to] -= flow;
	}
	laplacian_solve(circulation->laplacian, conductances, surplus);
	for (uint32_t node = 0; node < circulation->node_count; node++)
		circulation->potentials[node] += surplus[node];
	for (size_t i = 0; i < count; i++) {
		struct arc *arc = &circulation->arcs.items[i];
		const double price = price_of(circulation, i);

		arc->flow = towards(arc->flow, next_flow(arc, price, slack));
		arc->price = towards(arc->price, price);
	}
}

void circulation_clear(struct circulation *circulation)
{
	laplacian_free(TAKE(circulation->laplacian));
	free(TAKE(circulation->potentials));
	vec_clear(&circulation->ends);
	vec_clear(&circulation->arcs);
}
