/*
 * Plays the records of a perf.data file into its recording, with the result that time order would give.
 *
 * Counts commute, so a sample need only come between the right two changes (MMAP, COMM, FORK, EXIT). Each file is
 * read by two streams. The scout runs ahead, queues the changes, and notes the span of time in each stretch of
 * samples. The player follows once no earlier change can turn up, and counts samples where they lie. It copies only
 * those that must wait for a change, which in turn waits for earlier samples further on. What is queued is bounded.
 */
#pragma once

#include "collector/import/perf_data/header.h"

#define PERF_DATA_MAX_PARTS 8192

/* After the header is read. Warns if the recording is cut short. Ask file_views_failed() afterwards. */
int perf_file_play(struct perf_file *file, struct error *err);
