/* Turns branch stacks into ranges, taken branches and stack ends, and tallies the entries that are false. */
#pragma once

#include "collector/pipeline/locate.h"
#include "collector/pipeline/perf_record.h"

/* No straight-line code is longer. llvm-bolt-heatmap draws the same line. */
#define RANGE_MAX_BYTES 65536

void branch_stack_count(struct machine *machine, const struct perf_record *record);
/*
 * Whether so many ranges are impossible that branches must be missing throughout. The other ranges are then wrong too.
 * On Zen 4, another profiler's filter applies to our stacks as well.
 */
bool branch_stack_is_partial(const struct sample_record *sample);
/* Without the empty ones. */
uint64_t branch_stack_entries(const struct sample_record *sample);
/* See machine_add_count(). */
void branch_stack_add_count(struct machine *machine, const struct perf_record *record, enum count_kind kind,
			    const struct count *count);
