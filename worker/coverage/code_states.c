#include "worker/coverage/code_states.h"

#include "store/evidence/evidence.h"
#include "worker/coverage/covered.h"

static uint64_t idle_bytes(const struct code_stretch *stretch)
{
	return stretch->state == COVERAGE_NEVER_ENTERED ? stretch->size : 0;
}

static void add_stretch(struct code_states *states, uint64_t vaddr, uint32_t size, enum coverage_state state,
			int64_t watched_ns)
{
	if (size && (state == COVERAGE_EXECUTED || state == COVERAGE_NEVER_ENTERED))
		vec_push(states, { .vaddr = vaddr, .watched_ns = watched_ns, .size = size, .state = state });
}

/* That a function ran does not tell which of its parts did, nor whether its own copy did. */
static void add_idle_functions(struct code_states *states, const struct coverage *coverage)
{
	vec_each(verdict, &coverage->verdicts) {
		if (!verdict->size || (verdict->state != COVERAGE_NEVER_ENTERED && verdict->state != COVERAGE_INLINED))
			continue;
		for (uint32_t at = verdict->function->leader; at != SURVEY_NONE; at = coverage->next_part[at])
			add_stretch(states, coverage->survey->functions.items[at].vaddr,
				    coverage->survey->functions.items[at].size, COVERAGE_NEVER_ENTERED,
				    verdict->watched_ns);
	}
}

static int compare_stretches(const void *left, const void *right)
{
	return COMPARE(((const struct code_stretch *)left)->vaddr, ((const struct code_stretch *)right)->vaddr);
}

static bool is_observed(struct store *store, const struct store_filter *filter, int64_t binary_id)
{
	CLEANUP(row_ids_clear) struct row_ids ids = store_observed_binaries(store, filter);

	vec_each(id, &ids)
		if (*id == binary_id)
			return true;
	return false;
}

struct code_states code_states_load(struct query *query, const struct stored_binary *binary,
				    const struct store_filter *filter)
{
	CLEANUP(covered_clear) struct covered covered = { 0 };
	const struct line_coverage *lines = &covered.coverage.lines;
	struct code_states states = { 0 };
	struct error err;

	if (!is_observed(query->store, filter, binary->id))
		return states;
	if (covered_load(query, binary, filter, LOAD_ALL | LOAD_NO_REFERENCES, &covered, &err) < 0) {
		query_warn(query, "code that never ran is not marked: %s", err.message);
		return states;
	}
	vec_each(verdict, &lines->blocks) {
		const struct surveyed_block *block = &covered.survey.blocks.blocks.items[verdict - lines->blocks.items];

		add_stretch(&states, block->vaddr, block->size, verdict->state, verdict->watched_ns);
	}
	if (!lines->blocks.count) {
		add_idle_functions(&states, &covered.coverage);
		vec_sort(&states, compare_stretches);
	}
	for (size_t i = 1; i < states.count; i++)
		states.items[i].idle_before = states.items[i - 1].idle_before + idle_bytes(&states.items[i - 1]);
	return states;
}

static uint64_t idle_through(const struct code_states *states, uint64_t last)
{
	const size_t end = vec_upper_bound(states, vaddr, last);
	const struct code_stretch *stretch = end ? &states->items[end - 1] : NULL;

	if (!stretch)
		return 0;
	return stretch->idle_before +
	       (last - stretch->vaddr < idle_bytes(stretch) ? last - stretch->vaddr + 1 : idle_bytes(stretch));
}

static uint64_t idle_within(const struct code_states *states, uint64_t first, uint64_t last)
{
	return idle_through(states, last) - (first ? idle_through(states, first - 1) : 0);
}

bool code_states_mostly_idle(const struct code_states *states, uint64_t first, uint64_t last)
{
	return 2 * idle_within(states, first, last) > count_add(last - first, 1);
}

struct code_stretch code_states_of(const struct code_states *states, uint64_t vaddr, uint32_t size)
{
	struct code_stretch found = { .vaddr = vaddr, .watched_ns = INT64_MAX, .size = size, .state = COVERAGE_UNSEEN };
	const size_t end = vec_upper_bound(states, vaddr, vaddr);

	if (size && idle_within(states, vaddr, vaddr + size - 1) == size)
		found.state = COVERAGE_NEVER_ENTERED;
	for (size_t i = end ? end - 1 : 0; i < states->count && states->items[i].vaddr < vaddr + size; i++) {
		if (states->items[i].state == COVERAGE_EXECUTED && states->items[i].vaddr >= vaddr)
			found.state = COVERAGE_EXECUTED;
		found.watched_ns = MIN(found.watched_ns, states->items[i].watched_ns);
	}
	return found;
}
