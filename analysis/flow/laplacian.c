#include "analysis/flow/laplacian.h"

#include "common/base/map.h"

/* Eliminating a node costs the square of its neighbours. */
#define DEGREE_MAX 64
#define NO_LINK UINT32_MAX
/* A link that is among so many first ones of either end is found there. Nearly all are, so the map stays small. */
#define SEARCHED_MAX 16

struct neighbour {
	uint32_t node, link;
};

DEFINE_VEC(neighbours, struct neighbour)

struct step {
	uint32_t node, degree;
	bool is_held;
};

struct laplacian {
	uint32_t node_count, link_count;
	const struct node_pair *pairs;
	size_t pair_count;
	uint32_t *link_of_pair;
	VEC(struct step) steps;
	struct neighbours stars; /* of each step in turn: those that the node still has */
	VEC(uint32_t) meshes;	 /* of each step in turn: the link between each two of them */
	double *links, *grounds; /* conductances */
};

struct planner {
	struct laplacian *laplacian;
	struct map links; /* from a pair of nodes to 1 + its link */
	struct planned {
		struct neighbours neighbours; /* with those that are gone */
		uint32_t degree;
		bool is_gone;
	} * nodes;
};

/* 1 + the link, or 0. */
static uintptr_t search(const struct neighbours *neighbours, uint32_t node)
{
	for (size_t i = 0; i < MIN(neighbours->count, SEARCHED_MAX); i++)
		if (neighbours->items[i].node == node)
			return (uintptr_t)neighbours->items[i].link + 1;
	return 0;
}

static uint32_t join(struct planner *planner, uint32_t a, uint32_t b)
{
	const struct neighbours *of_a = &planner->nodes[a].neighbours, *of_b = &planner->nodes[b].neighbours;
	const uint64_t key = (uint64_t)MIN(a, b) << 32 | MAX(a, b);
	const uintptr_t known = search(of_a, b) ?: search(of_b, a) ?: (uintptr_t)map_get(&planner->links, key);

	if (known)
		return (uint32_t)(known - 1);

	const uint32_t link = planner->laplacian->link_count++;

	if (MIN(of_a->count, of_b->count) >= SEARCHED_MAX)
		map_put(&planner->links, key, (void *)((uintptr_t)link + 1)); /* NOLINT(performance-no-int-to-ptr) */
	vec_push(&planner->nodes[a].neighbours, { b, link });
	vec_push(&planner->nodes[b].neighbours, { a, link });
	planner->nodes[a].degree++;
	planner->nodes[b].degree++;
	return link;
}

static void eliminate(struct planner *planner, uint32_t node, bool is_held)
{
	struct laplacian *laplacian = planner->laplacian;
	struct planned *planned = &planner->nodes[node];
	const size_t first = laplacian->stars.count;

	vec_each(neighbour, &planned->neighbours) {
		if (planner->nodes[neighbour->node].is_gone)
			continue;
		vec_push(&laplacian->stars, *neighbour);
		planner->nodes[neighbour->node].degree--;
	}
	planned->is_gone = true;
	neighbours_clear(&planned->neighbours);
	vec_push(&laplacian->steps, { node, planned->degree, is_held });
	for (size_t i = first; !is_held && i < laplacian->stars.count; i++)
		for (size_t j = first; j < i; j++)
			vec_push(&laplacian->meshes,
				 join(planner, laplacian->stars.items[i].node, laplacian->stars.items[j].node));
}

struct laplacian *laplacian_new(uint32_t node_count, const struct node_pair *pairs, size_t pair_count)
{
	struct laplacian *laplacian = xcalloc(1, sizeof(*laplacian));
	struct planner planner = { laplacian, .nodes = xcalloc(node_count, sizeof(*planner.nodes)) };
	CLEANUP(freep) uint32_t *left = xcalloc(node_count, sizeof(*left));
	size_t left_count = 0;

	*laplacian = (struct laplacian){ node_count, 0, pairs, pair_count, xcalloc(pair_count + 1, sizeof(uint32_t)) };
	for (size_t i = 0; i < pair_count; i++) {
		const struct node_pair pair = pairs[i];
		const bool joins = pair.from != NODE_GROUND && pair.to != NODE_GROUND && pair.from != pair.to;

		laplacian->link_of_pair[i] = joins ? join(&planner, pair.from, pair.to) : NO_LINK;
	}
	for (uint32_t node = NODE_GROUND + 1; node < node_count; node++)
		left[left_count++] = node;
	/* Those with few neighbours go first, which makes few new links. */
	for (size_t limit = 2; left_count;) {
		size_t kept = 0;

		for (size_t i = 0; i < left_count; i++) {
			const uint32_t degree = planner.nodes[left[i]].degree;

			if (degree <= limit)
				eliminate(&planner, left[i], degree > DEGREE_MAX);
			else
				left[kept++] = left[i];
		}
		if (kept > left_count - left_count / 8 - 1)
			limit += 1 + limit / 8;
		left_count = kept;
	}
	map_clear(&planner.links);
	free(planner.nodes);
	laplacian->links = xcalloc((size_t)laplacian->link_count + 1, sizeof(double));
	laplacian->grounds = xcalloc(node_count, sizeof(double));
	return laplacian;
}

void laplacian_free(struct laplacian *laplacian)
{
	if (!laplacian)
		return;
	free(laplacian->link_of_pair);
	vec_clear(&laplacian->steps);
	neighbours_clear(&laplacian->stars);
	vec_clear(&laplacian->meshes);
	free(laplacian->links);
	free(laplacian->grounds);
	free(laplacian);
}

/* A node that goes leaves its current, its way to the ground and a link between each two to its neighbours. */
void laplacian_solve(struct laplacian *laplacian, const double *conductances, double *currents)
{
	double *links = laplacian->links, *grounds = laplacian->grounds;
	size_t next_star = 0, next_mesh = 0;

	memset(links, 0, laplacian->link_count * sizeof(*links));
	memset(grounds, 0, laplacian->node_count * sizeof(*grounds));
	for (size_t i = 0; i < laplacian->pair_count; i++) {
		const struct node_pair pair = laplacian->pairs[i];

		if (laplacian->link_of_pair[i] != NO_LINK)
			links[laplacian->link_of_pair[i]] += conductances[i];
		else if (pair.from != pair.to)
			grounds[pair.from == NODE_GROUND ? pair.to : pair.from] += conductances[i];
	}
	vec_each(step, &laplacian->steps) {
		const size_t first = next_star;
		const double ground = grounds[step->node];
		double total = ground;

		next_star += step->degree;
		for (size_t i = first; i < next_star; i++)
			total += links[laplacian->stars.items[i].link];
		for (size_t i = first; i < next_star; i++) {
			const struct neighbour neighbour = laplacian->stars.items[i];
			const double share = links[neighbour.link] / total;

			if (step->is_held) {
				grounds[neighbour.node] += links[neighbour.link];
				continue;
			}
			currents[neighbour.node] += share * currents[step->node];
			grounds[neighbour.node] += share * ground;
			for (size_t j = first; j < i; j++)
				links[laplacian->meshes.items[next_mesh++]] +=
					share * links[laplacian->stars.items[j].link];
		}
		grounds[step->node] = total;
	}
	currents[NODE_GROUND] = 0;
	for (size_t at = laplacian->steps.count; at--;) {
		const struct step step = laplacian->steps.items[at];
		double current = currents[step.node];

		for (uint32_t i = 0; i < step.degree; i++) {
			const struct neighbour neighbour = laplacian->stars.items[--next_star];

			current += links[neighbour.link] * currents[neighbour.node];
		}
		currents[step.node] = step.is_held ? 0 : current / grounds[step.node];
	}
}
