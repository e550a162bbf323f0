#include "analysis/coverage/deadcode/regions.h"

#include "analysis/coverage/source_path.h"

const struct verdict *region_verdict(const struct coverage *coverage, const struct dead_region *region)
{
	const uint32_t leader = coverage->survey->blocks.source_functions.items[region->source_function].leader;
	const char *file = survey_string(coverage->survey, region->file);

	if (leader == SURVEY_NONE || source_is_of_toolchain(file))
		return NULL;

	const struct verdict *verdict = coverage_verdict_of(coverage, leader);

	return verdict_has_source(verdict) && !verdict->inlining_unknown ? verdict : NULL;
}

bool region_is_idle_in(const struct coverage *coverage, const struct dead_region *region, const struct coverage *other,
		       const struct verdict *theirs, int64_t min_watched_ns)
{
	const struct surveyed_function *ours = region_verdict(coverage, region)->function;
	uint32_t count = 0;

	/* Otherwise it may have been built from another version of the file. */
	if (theirs->function->line != ours->line || theirs->function->last_line != ours->last_line ||
	    theirs->inlining_unknown)
		return false;
	for (const struct line_verdict *line = line_coverage_seek(&other->lines, theirs->function->file, region->line);
	     line && line < other->lines.lines.items + other->lines.lines.count &&
	     line->file == theirs->function->file && line->line <= region->last_line;
	     line++, count++)
		if (line->state != COVERAGE_NEVER_ENTERED || line->watched_ns < min_watched_ns)
			return false;
	return count >= MAX(region->lines, 1);
}
