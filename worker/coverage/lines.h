/* The verdicts on blocks, lines and dead regions as JSON. docs/reference/json.md describes the fields. */
#pragma once

#include "analysis/coverage/deadcode/deadcode.h"
#include "common/base/wire/json_stream.h"

#define HOW_TO_GET_LINES "`profctl watch --lines PATH` or `profctl record --probe --lines -- COMMAND` gathers them"

static inline bool coverage_has_blocks(const struct coverage *coverage)
{
	return coverage->lines.blocks.count;
}

/* Writes the member `blocks`: those of the function and of its other parts. */
void blocks_write(struct json_writer *writer, const struct coverage *coverage, const struct verdict *verdict);
/* A new object: how many blocks and lines are in each state. */
json_t *line_totals_describe(const struct coverage *coverage);

static inline const struct dead_region *region_of(const struct coverage *coverage, const struct finding *finding)
{
	return &coverage->lines.regions.items[finding->position];
}

json_t *region_describe(const struct coverage *coverage, const struct finding *finding);
/* Demangled. The caller frees it. */
char *region_function_name(const struct coverage *coverage, const struct dead_region *region);
