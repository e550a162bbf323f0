/*
 * Gives each JIT sample of one process the name that its address had at its time. A round reads only what the file
 * has gained since the round before. Runtimes buffer what they write, so a sample that the file does not reach yet gets
 * a late slot, which a later round names. Worker only.
 */
#pragma once

#include "analysis/binary/jit/code_index.h"
#include "analysis/binary/jit/name_table.h"

/* What one worker reads for a flush. Of a perf map, never more is read. */
#define JIT_READ_BUDGET (256 * MIB)

struct late_sample {
	uint64_t address, time_ns, slot;
};

/* What lasts from round to round. All zeroes before the first. */
struct jit_progress {
	struct {
		uint64_t format, offset, hash, table, codes, late;
	} head;
	struct code_index index;
	VEC(struct late_sample) late;
};

/* `log` has its fd, round, growths and budget set. The addresses of the samples become slots. */
void jit_name_samples(struct jit_progress *progress, struct code_log *log, struct name_table *table,
		      struct jit_samples *samples);

/* An empty file is no progress yet. Both return 0 or -errno. */
int jit_progress_load(struct jit_progress *progress, int fd);
int jit_progress_save(struct jit_progress *progress, int fd);
void jit_progress_clear(struct jit_progress *progress);
