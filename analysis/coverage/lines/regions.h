/* Joins dead lines into regions. It is given every line that the block table mentions, by file and line. */
#pragma once

#include "analysis/binary/blocks/table.h"
#include "analysis/coverage/lines/line_coverage.h"

/* One entry of block_table.lines. */
struct mention {
	uint64_t file_and_line;
	uint32_t block, entry;
};

struct region_finder;

/* Both are borrowed. */
struct region_finder *region_finder_new(const struct block_table *table, struct line_coverage *coverage);
void region_finder_add(struct region_finder *finder, const struct line_verdict *line, const struct mention *mentions,
		       size_t count);
/* Leaves the regions in `coverage`, in their order, and frees the finder. */
void region_finder_finish(struct region_finder *finder);
