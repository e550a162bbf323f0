#include "analysis/export/llvm/contexts/tail_calls.h"

/* Where a search needs more, as among the handlers of an interpreter, there is hardly ever a single way. */
#define MAX_STEPS 512

struct search {
	const struct tail_calls *tails;
	uint64_t wanted;
	size_t steps, ways;
	VEC(const struct call_edge *) trail;
	struct addresses *path;
};

static uint64_t key_of(const struct tail_calls *tails, const struct function *function)
{
	const struct named_function *named = function_names_find(tails->names, function);

	return (named ? named->parts.items[0] : function)->vaddr;
}

static int compare_edges(const void *left, const void *right)
{
	const struct call_edge *a = left, *b = right;

	return COMPARE(a->source, b->source) ?: COMPARE(a->vaddr, b->vaddr) ?: COMPARE(a->callee, b->callee);
}

static void make_set(struct call_edges *edges)
{
	size_t kept = 0;

	vec_sort(edges, compare_edges);
	vec_each(edge, edges)
		if (!kept || compare_edges(edge, &edges->items[kept - 1]))
			edges->items[kept++] = *edge;
	edges->count = kept;
}

void tail_calls_init(struct tail_calls *tails, struct function_names *names, struct decoded_code *code,
		     const struct counts *branches)
{
	*tails = (struct tail_calls){ names };
	vec_each(branch, branches) {
		const struct instruction *source = decoded_instruction_at(code, branch->from);
		const struct function *callee = layout_find_function(names->layout, branch->to);

		if (!source || !callee)
			continue;

		const uint64_t from = key_of(tails, layout_find_function(names->layout, branch->from));
		const uint64_t to = key_of(tails, callee);

		if (instruction_is_call(source))
			vec_push(&tails->calls, { source->vaddr, source->vaddr, to });
		else if (from != to && (source->flow == FLOW_JUMP || source->flow == FLOW_INDIRECT_JUMP))
			vec_push(&tails->jumps, { from, source->vaddr, to });
	}
	make_set(&tails->calls);
	make_set(&tails->jumps);
}

void tail_calls_clear(struct tail_calls *tails)
{
	call_edges_clear(&tails->calls);
	call_edges_clear(&tails->jumps);
}

static struct call_edges edges_from(const struct call_edges *all, uint64_t source)
{
	const size_t start = source ? vec_upper_bound(all, source, source - 1) : 0;
	const size_t count = vec_upper_bound(all, source, source) - start;

	return (struct call_edges){ count ? all->items + start : NULL, count };
}

static void search_from(struct search *search, uint64_t function)
{
	const struct call_edges jumps = edges_from(&search->tails->jumps, function);

	if (function == search->wanted) {
		search->ways++;
		vec_each(jump, &search->trail)
			vec_push(search->path, (*jump)->vaddr);
		return;
	}
	vec_each(jump, &search->trail)
		if ((*jump)->source == function)
			return;
	vec_each(jump, &jumps) {
		if (search->ways > 1 || ++search->steps > MAX_STEPS)
			return;
		vec_push(&search->trail, jump);
		search_from(search, jump->callee);
		search->trail.count--;
	}
}

bool tail_calls_follow(const struct tail_calls *tails, uint64_t vaddr, const struct function *callee,
		       struct addresses *path)
{
	const struct call_edges calls = edges_from(&tails->calls, vaddr);
	struct search search = { tails, key_of(tails, callee), .path = path };
	const size_t before = path->count;

	if (sorted_find(&calls, callee, search.wanted))
		return true;
	vec_each(call, &calls)
		search_from(&search, call->callee);
	vec_clear(&search.trail);
	if (search.ways == 1 && search.steps <= MAX_STEPS)
		return true;
	path->count = before;
	return false;
}
