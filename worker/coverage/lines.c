#include "worker/coverage/lines.h"

#include "analysis/binary/demangle.h"

static json_t *describe_block(const struct coverage *coverage, size_t position)
{
	const struct block_table *table = &coverage->survey->blocks;
	const struct surveyed_block *block = &table->blocks.items[position];
	const struct block_verdict *verdict = &coverage->lines.blocks.items[position];
	json_t *object = json_pack("{so so ss}", "address", json_address(block->vaddr), "size", json_count(block->size),
				   "state", coverage_state_name(verdict->state));

	if (verdict->state == COVERAGE_NEVER_ENTERED)
		json_put(object, "watched_ns", json_integer(verdict->watched_ns));
	if (block->line_count && !table->lines.items[block->first_line].is_hint) {
		const struct block_line *first = &table->lines.items[block->first_line];

		json_put(object, "file", json_text(survey_string(coverage->survey, first->file)));
		json_put(object, "line", json_count(first->line));
	}
	return object;
}

void blocks_write(struct json_writer *writer, const struct coverage *coverage, const struct verdict *verdict)
{
	const struct block_table *table = &coverage->survey->blocks;

	json_write_open(writer, "blocks", '[');
	for (uint32_t part = verdict->function->leader; part != SURVEY_NONE; part = coverage->next_part[part]) {
		uint64_t start = coverage->survey->functions.items[part].vaddr;
		size_t at = start ? vec_upper_bound(&table->blocks, vaddr, start - 1) : 0;

		for (; at < coverage->lines.blocks.count && table->blocks.items[at].function == part; at++)
			json_write(writer, NULL, describe_block(coverage, at));
	}
	json_write_close(writer, ']');
}

json_t *line_totals_describe(const struct coverage *coverage)
{
	uint64_t blocks[COVERAGE_STATES] = { 0 }, lines[COVERAGE_STATES] = { 0 };
	json_t *totals = json_object();

	vec_each(block, &coverage->lines.blocks)
		blocks[block->state]++;
	vec_each(line, &coverage->lines.lines)
		lines[line->state]++;
	for (enum coverage_state state = 0; state < COVERAGE_STATES; state++)
		if (state != COVERAGE_INLINED)
			json_put(totals, coverage_state_name(state),
				 json_pack("{so so}", "blocks", json_count(blocks[state]), "lines",
					   json_count(lines[state])));
	return totals;
}

char *region_function_name(const struct coverage *coverage, const struct dead_region *region)
{
	const struct survey *survey = coverage->survey;

	return demangle(survey_string(survey, survey->blocks.source_functions.items[region->source_function].name));
}

json_t *region_describe(const struct coverage *coverage, const struct finding *finding)
{
	const struct dead_region *region = region_of(coverage, finding);
	const struct survey *survey = coverage->survey;
	CLEANUP(freep) char *name = region_function_name(coverage, region);
	json_t *object =
		json_pack("{so so so so so so so sb}", "file", json_text(survey_string(survey, region->file)), "line",
			  json_count(region->line), "last_line", json_count(region->last_line), "function",
			  json_text(name), "lines", json_count(region->lines), "size", json_count(region->bytes),
			  "watched_ns", json_integer(region->watched_ns), "error_path", region->ends_in_error);

	if (finding->weak)
		json_put(object, "weak", json_true());
	if (finding->is_new)
		json_put(object, "new", json_true());
	if (region->guard_line)
		json_put(object, "guard",
			 json_pack("{so so}", "file", json_text(survey_string(survey, region->guard_file)), "line",
				   json_count(region->guard_line)));
	return object;
}
