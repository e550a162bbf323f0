#include "analysis/binary/jit/code_index.h"

#include <search.h>

#include "common/base/compare.h"

/* Code that overlaps is equal, so a search finds something that is in the way. */
static int compare_places(const void *left, const void *right)
{
	const struct jit_code *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

DEFINE_COMPARE(compare_ages, struct jit_code, name_offset)

static void put_recent(struct code_index *index, struct jit_code code)
{
	if (code.start >= code.end)
		return;
	if (!tsearch(memcpy(xcalloc(1, sizeof(code)), &code, sizeof(code)), &index->recent, compare_places))
		out_of_memory();
	index->recent_count++;
}

void code_index_add(struct code_index *index, struct jit_code code)
{
	for (struct jit_code **found; (found = tfind(&code, &index->recent, compare_places));) {
		CLEANUP(freep) struct jit_code *old = *found;

		tdelete(old, &index->recent, compare_places);
		index->recent_count--;
		put_recent(index, (struct jit_code){ old->start, code.start, old->name_offset });
		put_recent(index, (struct jit_code){ code.end, old->end, old->name_offset });
	}
	put_recent(index, code);
	if (index->recent_count >= CODE_INDEX_MAX / 2)
		code_index_settle(index);
}

uint64_t code_index_find(const struct code_index *index, uint64_t address)
{
	const struct jit_code key = { address, address + 1 };
	struct jit_code **found = key.end ? tfind(&key, &index->recent, compare_places) : NULL;
	const size_t after = vec_upper_bound(&index->settled, start, address);

	if (found)
		return (*found)->name_offset;
	return after && address < index->settled.items[after - 1].end ? index->settled.items[after - 1].name_offset : 0;
}

struct settling {
	struct jit_codes *old, all;
	size_t next;
};

/* Takes over the old code below `start`, and passes what lies between that and `end`. */
static void take_old(struct settling *settling, uint64_t start, uint64_t end)
{
	for (; settling->next < settling->old->count; settling->next++) {
		struct jit_code *old = &settling->old->items[settling->next];

		if (old->start < start)
			vec_push(&settling->all, { old->start, MIN(old->end, start), old->name_offset });
		if (old->end > end) {
			old->start = MAX(old->start, end);
			return;
		}
	}
}

static void take_recent(const void *node, VISIT visit, void *context)
{
	const struct jit_code *code = *(struct jit_code *const *)node;
	struct settling *settling = context;

	if (visit != postorder && visit != leaf)
		return;
	take_old(settling, code->start, code->end);
	vec_push(&settling->all, *code);
}

void code_index_settle(struct code_index *index)
{
	struct settling settling = { &index->settled };

	if (!index->recent)
		return;
	twalk_r(index->recent, take_recent, &settling);
	take_old(&settling, UINT64_MAX, UINT64_MAX);
	code_index_clear(index);
	index->settled = settling.all;
	if (index->settled.count > CODE_INDEX_MAX) {
		vec_sort(&index->settled, compare_ages);
		vec_drop_first(&index->settled, index->settled.count - CODE_INDEX_MAX / 2);
		vec_sort(&index->settled, compare_places);
	}
}

void code_index_clear(struct code_index *index)
{
	tdestroy(index->recent, free);
	jit_codes_clear(&index->settled);
	*index = (struct code_index){ 0 };
}
