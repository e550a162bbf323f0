#include "analysis/export/call_order.h"

/* Two chains are not joined if that would pass this size, or make one this many times cooler for each byte. */
#define CHAIN_BYTES_MAX MIB
#define DILUTION_MAX 8

struct member {
	const struct placed *placed;
	struct member *caller; /* the most frequent */
	uint64_t calls;	       /* by that one */
	struct member *head;   /* leads to the first of its chain */
	struct member *next;

	/* Of the chain that it is the first of. */
	struct member *last;
	uint64_t bytes;
	double weight;
};

static struct member *head_of(struct member *member)
{
	while (member->head != member)
		member = member->head = member->head->head;
	return member;
}

static double heat_per_byte(const struct member *chain)
{
	return chain->weight / (double)chain->bytes;
}

static int compare_chains(const void *left, const void *right)
{
	const struct member *a = *(struct member *const *)left, *b = *(struct member *const *)right;

	return COMPARE(heat_per_byte(b), heat_per_byte(a)) ?: COMPARE(a, b);
}

static void find_callers(const struct placement *functions, const struct counts *branches, struct member *members)
{
	CLEANUP(counts_clear) struct counts calls = { 0 };

	vec_each(branch, branches) {
		const struct placed *callee = sorted_find(functions, function->vaddr, branch->to);
		const size_t above = vec_upper_bound(functions, function->vaddr, branch->from);
		const struct placed *caller = above ? &functions->items[above - 1] : NULL;

		if (callee && caller && caller != callee &&
		    branch->from - caller->function->vaddr < caller->function->size)
			vec_push(&calls, { above - 1, (uint64_t)(callee - functions->items), branch->count });
	}
	counts_normalize(&calls);
	vec_each(call, &calls) {
		if (call->count > members[call->to].calls) {
			members[call->to].caller = &members[call->from];
			members[call->to].calls = call->count;
		}
	}
}

static void follow_caller(struct member *chain)
{
	struct member *before = chain->caller ? head_of(chain->caller) : chain;

	if (before == chain || before->bytes + chain->bytes > CHAIN_BYTES_MAX ||
	    MAX(heat_per_byte(chain), heat_per_byte(before)) >
		    DILUTION_MAX * (before->weight + chain->weight) / (double)(before->bytes + chain->bytes))
		return;
	before->last->next = chain;
	before->last = chain->last;
	before->bytes += chain->bytes;
	before->weight += chain->weight;
	chain->head = before;
}

void order_by_calls(struct placement *functions, const struct counts *branches)
{
	const size_t count = functions->count;
	CLEANUP(freep) struct member *members = xcalloc(count + 1, sizeof(*members));
	CLEANUP(freep) struct member **sorted = xcalloc(count + 1, sizeof(struct member *));
	struct placement ordered = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct placed *placed = &functions->items[i];

		sorted[i] = &members[i];
		members[i] = (struct member){ placed, .head = sorted[i], .last = sorted[i], placed->function->size,
					      placed->weight };
	}
	find_callers(functions, branches, members);
	qsort(sorted, count, sizeof(struct member *), compare_chains);
	for (size_t i = 0; i < count; i++)
		follow_caller(sorted[i]);
	qsort(sorted, count, sizeof(struct member *), compare_chains);
	for (size_t i = 0; i < count; i++)
		for (const struct member *member = sorted[i]; member && sorted[i]->head == sorted[i];
		     member = member->next)
			vec_push(&ordered, *member->placed);
	placement_clear(functions);
	*functions = ordered;
}
