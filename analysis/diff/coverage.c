#include "analysis/diff/coverage.h"

/* Evidence keeps when a function first ran, and not when it last did. So only a period's end can undo `executed`. */
unsigned diff_side_state(const struct diff_coverage_side *side, const struct verdict *verdict)
{
	if (!verdict)
		return SIDE_ABSENT;
	if (verdict->state == COVERAGE_EXECUTED && side->until_ns && verdict->first_ns >= side->until_ns)
		return SIDE_NOT_YET_SEEN;
	return verdict->state;
}

/* What began or ceased to run comes first, then what was added or removed. The rest is a change of what is known. */
static int rank(const struct state_change *change)
{
	unsigned states = 1U << change->states[BEFORE] | 1U << change->states[AFTER];

	if (states & 1U << COVERAGE_EXECUTED && states & (1U << COVERAGE_NEVER_ENTERED | 1U << SIDE_NOT_YET_SEEN))
		return 0;
	return states & 1U << SIDE_ABSENT ? 1 : 2;
}

static const struct verdict *latest(const struct state_change *change)
{
	return change->verdicts[AFTER] ?: change->verdicts[BEFORE];
}

static int compare_changes(const void *left, const void *right)
{
	const struct state_change *a = left, *b = right;

	return COMPARE(rank(a), rank(b)) ?: COMPARE(latest(b)->size, latest(a)->size) ?: COMPARE(latest(a)->function->vaddr, latest(b)->function->vaddr)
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
		uint32_t position = verdict->function->flags & SURVEYED_ONLY_INLINED
					    ? verdict->function->leader
					    : survey_find(old, verdict->function->vaddr);

		if (position < old->functions.count)
			add_match(places, (struct function_match){ verdict->function->leader, position, true });
	}
}

struct state_changes diff_coverage(const struct diff_coverage_side sides[SIDES], bool same_build)
{
	struct state_changes changes = { 0 };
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
			const struct survey *other = sides[!side].coverage->survey;
			bool missed =
				!place->matched && verdict->function->name && other->has_symbols &&
				(other->blocks.lines.count || !(verdict->function->flags & SURVEYED_ONLY_INLINED));
			struct state_change change = { 0 };

			change.verdicts[side] = verdict;
			change.verdicts[!side] = place->partner;
			change.states[side] = diff_side_state(&sides[side], verdict);
			change.states[!side] = diff_side_state(&sides[!side], place->partner);
			if ((place->partner || missed) && change.states[BEFORE] != change.states[AFTER])
				vec_push(&changes, change);
		}
		free(places[side]);
	}
	vec_sort(&changes, compare_changes);
	return changes;
}
