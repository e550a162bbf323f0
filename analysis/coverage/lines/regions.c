/*
 * A line that the table does not mention may still have run, as an empty case of a switch does. So a region spans such
 * lines only if the code on both sides of them lies behind one branch that was never taken.
 */
#include "analysis/coverage/lines/regions.h"

/* How many of a block's lines are looked at, from its end. It keeps the cost linear. */
#define LOOK_BACK_MAX 256

struct region_finder {
	const struct block_table *table;
	struct line_coverage *coverage;
	bool *may_have_run;	 /* by source function */
	uint32_t *heads;	 /* by dead block: the first dead one of its dominators, which may be itself */
	uint32_t *last_use;	 /* by head: the number of the last region that lay behind it */
	uint32_t number;	 /* of the open region, from 1 */
	struct dead_region open; /* none if its line is 0 */
};

static bool is_dead(const struct region_finder *finder, uint32_t block)
{
	return block != BLOCK_NONE && finder->coverage->blocks.items[block].state == COVERAGE_NEVER_ENTERED;
}

static void find_heads(struct region_finder *finder)
{
	const struct surveyed_block *blocks = finder->table->blocks.items;
	VEC(uint32_t) path = { 0 };

	memset(finder->heads, 0xff, finder->table->blocks.count * sizeof(*finder->heads));
	for (uint32_t i = 0; i < finder->table->blocks.count; i++) {
		uint32_t at = i, head = i;

		for (; is_dead(finder, at) && finder->heads[at] == BLOCK_NONE; at = blocks[at].dominator) {
			finder->heads[at] = head = at;
			vec_push(&path, at);
		}
		if (is_dead(finder, at))
			head = finder->heads[at];
		while (path.count)
			finder->heads[path.items[--path.count]] = head;
	}
	vec_clear(&path);
}

struct region_finder *region_finder_new(const struct block_table *table, struct line_coverage *coverage)
{
	struct region_finder *finder = xcalloc(1, sizeof(*finder));

	*finder = (struct region_finder){
		.table = table,
		.coverage = coverage,
		.may_have_run = xcalloc(table->source_functions.count + 1, sizeof(bool)),
		.heads = xcalloc(table->blocks.count + 1, sizeof(uint32_t)),
		.last_use = xcalloc(table->blocks.count + 1, sizeof(uint32_t)),
		.number = 1,
	};
	for (size_t i = 0; i < table->source_functions.count; i++)
		finder->may_have_run[i] = table->source_functions.items[i].traceless;
	for (uint32_t at = 0; at < table->blocks.count; at++) {
		const struct surveyed_block *block = &table->blocks.items[at];

		for (uint32_t i = 0; i < block->line_count && !is_dead(finder, at); i++)
			finder->may_have_run[table->lines.items[block->first_line + i].source_function] = true;
	}
	find_heads(finder);
	return finder;
}

/* The instances of a template are one function here. */
static bool is_same_function(const struct block_table *table, uint32_t left, uint32_t right)
{
	const struct source_function *a = &table->source_functions.items[left];
	const struct source_function *b = &table->source_functions.items[right];

	return a->file == b->file && a->line == b->line;
}

/* How many of the block's last lines have code of the function. `ret_last` is the last of them, or NULL. */
static uint32_t count_own_lines(const struct block_table *table, uint32_t position, uint32_t function,
				const struct block_line **ret_last)
{
	const struct surveyed_block *block = &table->blocks.items[position];
	uint32_t count = 0;

	*ret_last = NULL;
	for (uint32_t i = block->line_count; i && block->line_count - i < LOOK_BACK_MAX; i--) {
		const struct block_line *line = &table->lines.items[block->first_line + i - 1];

		if (!line->is_hint && line->source_function == function && !count++)
			*ret_last = line;
	}
	return count;
}

/* The function's branch that keeps the block from running. NULL if this whole copy of the function never ran. */
static const struct block_line *find_guard(const struct region_finder *finder, const struct mention *mention)
{
	const struct block_table *table = finder->table;
	const uint32_t above = table->blocks.items[finder->heads[mention->block]].dominator;
	const struct block_line *guard = NULL;

	if (above != BLOCK_NONE)
		count_own_lines(table, above, table->lines.items[mention->entry].source_function, &guard);
	return guard;
}

static void close_region(struct region_finder *finder)
{
	if (finder->open.lines)
		vec_push(&finder->coverage->regions, finder->open);
	finder->open = (struct dead_region){ 0 };
	finder->number++;
}

static bool continues_region(const struct region_finder *finder, const struct mention *mention)
{
	const struct block_line *line = &finder->table->lines.items[mention->entry];

	return finder->open.line && finder->open.file == line->file &&
	       is_same_function(finder->table, finder->open.source_function, line->source_function) &&
	       (line->line == finder->open.last_line + 1 ||
		finder->last_use[finder->heads[mention->block]] == finder->number);
}

/* Returns whether it stands for code. */
static bool extend_region(struct region_finder *finder, const struct mention *mention)
{
	const struct surveyed_block *block = &finder->table->blocks.items[mention->block];
	const struct block_line *line = &finder->table->lines.items[mention->entry], *last;
	const struct block_line *guard = find_guard(finder, mention);
	struct dead_region *region = &finder->open;

	if (guard && !(block->flags & BLOCK_SHARED)) {
		finder->last_use[finder->heads[mention->block]] = finder->number;
		if (guard->file == region->file && guard->line < region->line && guard->line > region->guard_line) {
			region->guard_file = guard->file;
			region->guard_line = guard->line;
		}
	}
	if (line->is_hint)
		return false;

	/* A block's lines get equal shares of it. */
	const uint32_t shares = count_own_lines(finder->table, mention->block, line->source_function, &last) ?: 1;

	region->bytes += block->size / shares ?: 1;
	region->ends_in_error &= !!(block->flags & BLOCK_ENDS_IN_ERROR);
	return true;
}

void region_finder_add(struct region_finder *finder, const struct line_verdict *line, const struct mention *mentions,
		       size_t count)
{
	const struct block_line *lines = finder->table->lines.items;
	const struct mention *live = NULL;
	bool continues = false, has_code = false;

	if (line->state != COVERAGE_NEVER_ENTERED) {
		close_region(finder);
		return;
	}
	for (const struct mention *mention = mentions; mention < mentions + count; mention++) {
		if (finder->may_have_run[lines[mention->entry].source_function]) {
			live = mention;
			continues |= continues_region(finder, mention);
		}
	}
	/* A function that never ran is listed whole. It may be a lambda in the middle of a region. */
	if (!live)
		return;
	if (!continues) {
		close_region(finder);
		finder->open = (struct dead_region){ .file = line->file,
						     .line = line->line,
						     .source_function = lines[live->entry].source_function,
						     .watched_ns = INT64_MAX,
						     .ends_in_error = true };
	}
	for (const struct mention *mention = mentions; mention < mentions + count; mention++)
		has_code |= extend_region(finder, mention);
	finder->open.lines += has_code;
	finder->open.last_line = line->line;
	finder->open.watched_ns = MIN(finder->open.watched_ns, line->watched_ns);
}

static int compare_regions(const void *left, const void *right)
{
	const struct dead_region *a = left, *b = right;

	if (a->ends_in_error != b->ends_in_error)
		return COMPARE(a->ends_in_error, b->ends_in_error);
	if (a->bytes != b->bytes)
		return COMPARE(b->bytes, a->bytes);
	return COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

void region_finder_finish(struct region_finder *finder)
{
	close_region(finder);
	vec_sort(&finder->coverage->regions, compare_regions);
	free(finder->may_have_run);
	free(finder->heads);
	free(finder->last_use);
	free(finder);
}
