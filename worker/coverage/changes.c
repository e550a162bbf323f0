#include "worker/coverage/changes.h"

#include "worker/coverage/describe.h"

static const char *state_name(unsigned state)
{
	return state == SIDE_NOT_YET_SEEN ? "not-yet-seen"
	       : state == SIDE_ABSENT	  ? "absent"
					  : coverage_state_name(state);
}

static json_t *describe_side(const struct diff_coverage_side *side)
{
	struct code_size sums[SIDE_STATES] = { 0 };
	json_t *totals = json_object();

	vec_each(verdict, &side->coverage->verdicts)
		code_size_add(&sums[diff_side_state(side, verdict)], verdict->size);
	for (unsigned state = 0; state < SIDE_ABSENT; state++)
		json_put(totals, state_name(state), code_size_describe(sums[state]));
	return json_pack("{so so}", "observed", observed_describe(side->coverage), "totals", totals);
}

/* In the order of the functions, so that the pairs of states that matter come first. */
static json_t *describe_transitions(const struct state_changes *changes)
{
	uint64_t counts[SIDE_STATES][SIDE_STATES] = { 0 };
	json_t *array = json_array();

	vec_each(change, changes)
		counts[change->states[BEFORE]][change->states[AFTER]]++;
	vec_each(change, changes) {
		uint64_t *count = &counts[change->states[BEFORE]][change->states[AFTER]];

		if (*count)
			json_array_append_new(
				array, json_pack("{ss ss so}", "before", state_name(change->states[BEFORE]), "after",
						 state_name(change->states[AFTER]), "functions", json_count(*count)));
		*count = 0;
	}
	return array;
}

json_t *coverage_changes_describe(const struct diff_coverage_side sides[SIDES], bool same_build, size_t limit)
{
	CLEANUP(state_changes_clear) struct state_changes changes = diff_coverage(sides, same_build);
	json_t *functions = json_array();

	for (size_t i = 0; i < MIN(changes.count, limit); i++) {
		const struct state_change *change = &changes.items[i];
		enum side latest = change->verdicts[AFTER] ? AFTER : BEFORE;
		json_t *object = verdict_describe(sides[latest].coverage, change->verdicts[latest]);

		json_object_del(object, "state");
		for (enum side side = 0; side < SIDES; side++)
			json_put(object, side_name(side), json_string(state_name(change->states[side])));
		json_array_append_new(functions, object);
	}
	return json_pack("{sb so so so so so}", "same_build", same_build, "before", describe_side(&sides[BEFORE]),
			 "after", describe_side(&sides[AFTER]), "changed", json_count(changes.count), "transitions",
			 describe_transitions(&changes), "functions", functions);
}
