/*
 * The pipeline behind every source: records in time order go in, and counts by image and file offset come out.
 * One thread only.
 */
#pragma once

#include "collector/pipeline/locate.h"

void machine_init(struct machine *machine, const struct task_hooks *hooks);
void machine_clear(struct machine *machine);
void machine_apply(struct machine *machine, const struct perf_record *record);
/* Counts a sample's branch stack, and not its address. */
void machine_apply_stack(struct machine *machine, const struct perf_record *record);

/*
 * Counts that another tool has added up, at runtime addresses of the record's process and under its event. A
 * COUNT_RANGE or COUNT_BRANCH passes the same filter as one from a branch stack. The weight is not read.
 */
void machine_add_count(struct machine *machine, const struct perf_record *record, enum count_kind kind,
		       const struct count *count);
