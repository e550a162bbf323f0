#include "analysis/stacks/rows.h"

struct summing {
	const struct named_stacks *named;
	enum grouping by;
	struct stack_rows rows;
	struct map positions; /* 1 + a row's, by its key */
};

static uint64_t key_of(const struct summing *summing, const struct stack_count *count, const struct frame_line *at)
{
	if (summing->by == GROUP_THREAD)
		return count->thread;
	if (at->line && summing->by == GROUP_LINE)
		return (uint64_t)(at->file + 1) << 32 | at->line;
	if (summing->by == GROUP_FILE)
		return at->line ? (uint64_t)(at->file + 1) << 32 : summing->named->frames.items[at->frame].binary_at;
	return at->frame;
}

static void add(struct summing *summing, const struct stack_count *count, const struct frame_line *at, bool is_self)
{
	const struct count amount = { .count = count->count, .weight = count->weight };
	const uint64_t key = key_of(summing, count, at);
	uintptr_t after = (uintptr_t)map_get(&summing->positions, key);

	if (!after) {
		vec_push(&summing->rows, { .thread = count->thread, .at = *at });
		after = summing->rows.count;
		map_put(&summing->positions, key, (void *)after); /* NOLINT(performance-no-int-to-ptr) */
	}

	struct stack_row *row = &summing->rows.items[after - 1];

	if (is_self)
		count_merge(&row->self, &amount);
	if (row->last != count)
		count_merge(&row->total, &amount);
	row->last = count;
}

static int compare_self(const void *left, const void *right)
{
	const struct stack_row *a = left, *b = right;

	return COMPARE(b->self.weight, a->self.weight) ?: COMPARE(a->at.frame, b->at.frame) ?: COMPARE(a->at.line, b->at.line);
}

static int compare_total(const void *left, const void *right)
{
	return COMPARE(((const struct stack_row *)right)->total.weight, ((const struct stack_row *)left)->total.weight)
		       ?: compare_self(left, right);
}

struct stack_rows stack_rows_of(const struct named_stacks *named, enum grouping by, bool by_total)
{
	struct summing summing = { named, by };

	vec_each(count, &named->stacks.counts) {
		if (by == GROUP_THREAD) {
			add(&summing, count, &(struct frame_line){ 0 }, true);
			continue;
		}
		for (uint32_t at = count->node; at != STACK_ROOT; at = named->stacks.nodes.items[at].parent) {
			const struct place place = named->places[at];
			const uint32_t depth = by == GROUP_FUNCTION ? 1 : place.depth;

			for (uint32_t i = 0; i < depth; i++)
				add(&summing, count, &named->lines.items[place.first_line + i],
				    at == count->node && i == depth - 1);
		}
	}
	map_clear(&summing.positions);
	vec_sort(&summing.rows, by_total ? compare_total : compare_self);
	return summing.rows;
}
