/*
 * Lines of counts. A restore from a backup or a clone cannot be noticed, so no counts are ever added to what an earlier
 * process has stored: each writes under a random number of its own, its line, which is part of the key of a partition.
 *
 * A partition thus has one history. It grows with its `version`, is made coarser with its `rollups`, and is deleted
 * only whole, after which its line is never written again. So of two copies of a partition, the later contains the
 * earlier. Windows, processes and the origin are shared by the lines of a database. Imports, sums and format 1 have the
 * line 0.
 *
 * The lines of a process follow each other in one run, which has one record of evidence for each binary. A window
 * that ends before the one before it begins another run.
 */
#pragma once

#include "store/store.h"

/* A number for a new line or run. */
int64_t store_draw_number(struct store *store);
/* The line for a window of this database's own samples. All of these are called inside a transaction. */
int64_t store_open_line(struct store *store, int64_t day, int64_t boot_ns, int64_t end_ns);
/* The next window begins another run, and another line. */
void store_end_sampling_run(struct store *store);
/* If that line is the open one, the next window begins another. */
void store_close_line(struct store *store, int64_t line);
/* Closes the open line if it has grown over this size, so that the size cap can later drop it and keep what follows. */
void store_limit_line(struct store *store, int64_t max_bytes);

/* About how many bytes the counts of all lines take. */
int64_t store_counts_bytes(struct store *store);
