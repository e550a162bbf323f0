#include "tests/unit/test.h"

#include <math.h>

#include "analysis/flow/circulation.h"

static void solve(struct circulation *network)
{
	for (int step = 0; step < 60; step++)
		circulation_step(network, pow(0.5, step));
}

/* The arcs of a chain carry one flow, and the likeliest is all sightings over all exposure. */
static void test_a_chain_gets_the_pooled_rate(void **state)
{
	CLEANUP(circulation_clear) struct circulation network = { .node_count = 3 };

	circulation_add(&network, NODE_GROUND, 1, (struct arc){ 90, 1, 1 });
	circulation_add(&network, 1, 2, (struct arc){ 0.001, 4, 1 });
	circulation_add(&network, 2, NODE_GROUND, (struct arc){ 29.999, 5, 1 });
	solve(&network);
	vec_each(arc, &network.arcs)
		assert_true(fabs(arc->flow - 12) < 1e-6);
}

/* Lays random tours over each other, and shows each arc exactly as often as its flow would on average. */
static void recover_tours(uint64_t seed, uint32_t nodes, int tours)
{
	CLEANUP(circulation_clear) struct circulation network = { .node_count = nodes };
	CLEANUP(freep) double *truth = xcalloc((size_t)nodes * nodes, sizeof(*truth));

	for (int tour = 0; tour < tours; tour++) {
		const double flow = pow(10, (double)(test_random(&seed) % 50) / 10 - 1);
		uint32_t at = NODE_GROUND;

		/* The first passes every node. */
		for (uint32_t step = 1; step <= nodes; step++) {
			const uint32_t next =
				!tour || step == nodes ? step % nodes : (uint32_t)(test_random(&seed) % nodes);

			truth[at * nodes + next] += flow;
			at = next;
		}
	}
	for (uint32_t i = 0; i < nodes * nodes; i++) {
		const double exposure = (double)(1 + test_random(&seed) % 20);

		if (truth[i] > 0)
			circulation_add(&network, i / nodes, i % nodes,
					(struct arc){ truth[i] * exposure, exposure, 1 });
	}
	solve(&network);
	for (size_t i = 0; i < network.arcs.count; i++) {
		const struct node_pair ends = network.ends.items[i];

		assert_true(fabs(network.arcs.items[i].flow / truth[ends.from * nodes + ends.to] - 1) < 1e-6);
	}
}

static void test_exact_sightings_give_the_true_flows(void **state)
{
	for (uint64_t seed = 1; seed <= 40; seed++)
		recover_tours(seed, 2 + (uint32_t)seed, 4);
}

static void test_a_network_too_dense_to_balance_goes_by_its_sightings(void **state)
{
	recover_tours(1, 90, 150);
}

static void test_sightings_at_odds_still_give_balanced_flows(void **state)
{
	for (uint64_t seed = 1; seed <= 40; seed++) {
		enum {
			NODES = 30
		};
		CLEANUP(circulation_clear) struct circulation network = { .node_count = NODES };
		double balance[NODES] = { 0 }, through[NODES] = { 0 };
		uint64_t random = seed;

		for (uint32_t i = 0; i < 2 * NODES; i++)
			circulation_add(&network, i % NODES,
					(i < NODES ? i + 1 : (uint32_t)test_random(&random)) % NODES,
					(struct arc){ pow(10, (double)(test_random(&random) % 7) - 3), 1, 1 });
		solve(&network);
		for (size_t i = 0; i < network.arcs.count; i++) {
			balance[network.ends.items[i].from] -= network.arcs.items[i].flow;
			balance[network.ends.items[i].to] += network.arcs.items[i].flow;
			through[network.ends.items[i].to] += network.arcs.items[i].flow;
		}
		for (size_t node = 0; node < NODES; node++)
			assert_true(fabs(balance[node]) < 1e-6 * through[node]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_chain_gets_the_pooled_rate),
		cmocka_unit_test(test_exact_sightings_give_the_true_flows),
		cmocka_unit_test(test_a_network_too_dense_to_balance_goes_by_its_sightings),
		cmocka_unit_test(test_sightings_at_odds_still_give_balanced_flows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
