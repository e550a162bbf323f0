/* Which functions changed their state of coverage. */
#include "analysis/diff/diff.h"

enum {
	NOT_YET_SEEN = COVERAGE_STATES, /* first seen to run after the side's period */
	ABSENT,				/* the side's build has no such function */
	STATES,
};

struct change {
	const struct verdict *verdicts[SIDES];
	unsigned states[SIDES];
};

DEFINE_VEC(changes, struct change)

static const char *state_name(unsigned state)
{
	return state == NOT_YET_SEEN ? "not-yet-seen" : state == ABSENT ? "absent" : coverage_state_name(state);
}

/* Evidence keeps when a function first ran, and not when it last did. So only a period's end can undo `executed`. */
static unsigned state_of(const struct diff_coverage_side *side, const struct verdict *verdict)
{
	if (!verdict)
		return ABSENT;
	if (verdict->state == COVERAGE_EXECUTED && side->until_ns && verdict->first_ns >= side->until_ns)
		return NOT_YET_SEEN;
	return verdict->state;
}

/* What began or ceased to run comes first, then what was added or removed. The rest is a change of what is known. */
static int rank(const struct change *change)
{
	unsigned states = 1U << change->states[BEFORE] | 1U << change->states[AFTER];

	if (states & 1U << COVERAGE_EXECUTED && states & (1U << COVERAGE_NEVER_ENTERED | 1U << NOT_YET_SEEN))
		return 0;
	return states & 1U << ABSENT ? 1 : 2;
}

static const struct verdict *latest(const struct change *change)
{
	return change->verdicts[AFTER] ?: change->verdicts[BEFORE];
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (rank(a) != rank(b))
		return COMPARE(rank(a), rank(b));
	if (latest(a)->size != latest(b)->size)
		return COMPARE(latest(b)->size, latest(a)->size);
	return COMPARE(latest(a)->function->vaddr, latest(b)->function->vaddr)
		       ?: COMPARE(a->states[AFTER], b->states[AFTER]);
}

/* One function of one side, at the position of its leader. */
struct place {
	const struct verdict *verdict;
	bool matched; /* the other side may have it */
	const struct verdict *partner;
};

static void add_match(void *context, struct function_match match)
{
	struct place **places = context;

	places[BEFORE][match.theirs].matched = places[AFTER][match.ours].matched = true;
	if (match.certain)
		places[AFTER][match.ours].partner = places[BEFORE][match.theirs].verdict;
}

static void match_places(const struct diff_coverage_side sides[SIDES], bool same_build, struct place *places[SIDES])
{
	const struct survey *old = sides[BEFORE].coverage->survey, *new = sides[AFTER].coverage->survey;

	if (!same_build) {
		CLEANUP(matched_names_clear)
		struct matched_names ours = matched_names_of(new);
		CLEANUP(matched_names_clear) struct matched_names theirs = matched_names_of(old);

		function_match_all(&ours, &theirs, add_match, places);
		return;
	}
	vec_each(verdict, &sides[AFTER].coverage->verdicts) {
		uint32_t position = survey_find(old, verdict->function->vaddr);

		if (position != SURVEY_NONE)
			add_match(places, (struct function_match){ verdict->function->leader, position, true });
	}
}

static struct changes find_changes(const struct diff_coverage_side sides[SIDES], bool same_build)
{
	struct changes changes = { 0 };
	struct place *places[SIDES];

	for (enum side side = 0; side < SIDES; side++) {
		places[side] = xcalloc(sides[side].coverage->survey->functions.count + 1, sizeof(struct place));
		vec_each(verdict, &sides[side].coverage->verdicts)
			places[side][verdict->function->leader].verdict = verdict;
	}
	match_places(sides, same_build, places);
	for (enum side side = 0; side < SIDES; side++) {
		vec_each(verdict, &sides[side].coverage->verdicts) {
			const struct place *place = &places[side][verdict->function->leader];
			/* Only a name can be missed, and only in a build that has names. */
			bool missed = !place->matched && verdict->function->name &&
				      sides[!side].coverage->survey->has_symbols;
			struct change change = { 0 };

			change.verdicts[side] = verdict;
			change.verdicts[!side] = place->partner;
			change.states[side] = state_of(&sides[side], verdict);
			change.states[!side] = state_of(&sides[!side], place->partner);
			if ((place->partner || missed) && change.states[BEFORE] != change.states[AFTER])
				vec_push(&changes, change);
		}
		free(places[side]);
	}
	vec_sort(&changes, compare_changes);
	return changes;
}

static json_t *describe_side(const struct diff_coverage_side *side)
{
	struct {
		uint64_t functions, bytes;
	} sums[STATES] = { 0 };
	json_t *totals = json_object();

	vec_each(verdict, &side->coverage->verdicts) {
		sums[state_of(side, verdict)].functions++;
		sums[state_of(side, verdict)].bytes += verdict->size;
	}
	for (unsigned state = 0; state < ABSENT; state++)
		json_put(totals, state_name(state),
			 json_pack("{so so}", "functions", json_count(sums[state].functions), "bytes",
				   json_count(sums[state].bytes)));
	return json_pack("{sO so}", "observed", side->coverage->observed, "totals", totals);
}

/* In the order of the functions, so that the pairs of states that matter come first. */
static json_t *describe_transitions(const struct changes *changes)
{
	uint64_t counts[STATES][STATES] = { 0 };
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

json_t *diff_coverage(const struct diff_coverage_side sides[SIDES], bool same_build, size_t limit)
{
	CLEANUP(changes_clear) struct changes changes = find_changes(sides, same_build);
	json_t *functions = json_array();

	for (size_t i = 0; i < MIN(changes.count, limit); i++) {
		const struct change *change = &changes.items[i];
		json_t *object =
			verdict_describe(sides[change->verdicts[AFTER] ? AFTER : BEFORE].coverage, latest(change));

		json_object_del(object, "state");
		for (enum side side = 0; side < SIDES; side++)
			json_put(object, side_name(side), json_string(state_name(change->states[side])));
		json_array_append_new(functions, object);
	}
	return json_pack("{sb so so so so so}", "same_build", same_build, "before", describe_side(&sides[BEFORE]),
			 "after", describe_side(&sides[AFTER]), "changed", json_count(changes.count), "transitions",
			 describe_transitions(&changes), "functions", functions);
}
