#include "analysis/coverage/lines/lines.h"

#include "analysis/coverage/lines/regions.h"
#include "common/base/radix_sort.h"

DEFINE_VEC(mentions, struct mention)

static uint64_t mention_key(const void *mention)
{
	return ((const struct mention *)mention)->file_and_line;
}

static void list_mentions(const struct block_table *table, struct mentions *ret)
{
	vec_reserve(ret, table->lines.count);
	for (uint32_t i = 0; i < table->blocks.count; i++) {
		const struct surveyed_block *block = &table->blocks.items[i];

		for (uint32_t entry = block->first_line; entry - block->first_line < block->line_count; entry++) {
			const struct block_line *line = &table->lines.items[entry];

			vec_push(ret, { (uint64_t)line->file << 32 | line->line, i, entry });
		}
	}

	CLEANUP(freep) struct mention *spare = xcalloc(ret->count + 1, sizeof(*spare));

	radix_sort(ret->items, spare, ret->count, sizeof(*spare), mention_key);
}

/* Returns whether the line has code. */
static bool judge_line(const struct block_table *table, const struct line_coverage *coverage,
		       const struct mention *mentions, size_t count, struct line_verdict *ret)
{
	const struct block_line *first = &table->lines.items[mentions->entry];
	bool has_code = false, ran = false, is_dead = true;
	int64_t watched_ns = INT64_MAX;

	for (const struct mention *mention = mentions; mention < mentions + count; mention++) {
		const struct block_line *line = &table->lines.items[mention->entry];
		const struct block_verdict *verdict = &coverage->blocks.items[mention->block];

		has_code |= !line->is_hint;
		ran |= !line->is_hint && verdict->state == COVERAGE_EXECUTED &&
		       !(table->blocks.items[mention->block].flags & BLOCK_SHARED);
		is_dead &= verdict->state == COVERAGE_NEVER_ENTERED && line->is_certain;
		watched_ns = MIN(watched_ns, verdict->watched_ns);
	}
	if (is_dead)
		*ret = (struct line_verdict){ first->file, first->line, COVERAGE_NEVER_ENTERED, watched_ns };
	else
		*ret = (struct line_verdict){ first->file, first->line, ran ? COVERAGE_EXECUTED : COVERAGE_UNSEEN };
	return has_code;
}

void line_coverage_judge_source(const struct survey *survey, struct line_coverage *coverage)
{
	const struct block_table *table = &survey->blocks;
	CLEANUP(mentions_clear) struct mentions mentions = { 0 };

	coverage->lines.count = coverage->regions.count = 0;
	if (!coverage->blocks.count)
		return;
	list_mentions(table, &mentions);

	struct region_finder *finder = region_finder_new(table, coverage);

	for (size_t first = 0, end = 0; first < mentions.count; first = end) {
		struct line_verdict line;

		while (end < mentions.count && mentions.items[end].file_and_line == mentions.items[first].file_and_line)
			end++;
		if (judge_line(table, coverage, &mentions.items[first], end - first, &line))
			vec_push(&coverage->lines, line);
		region_finder_add(finder, &line, &mentions.items[first], end - first);
	}
	region_finder_finish(finder);
}
