/*
 * Finds the process and the runtime address of a sample of `perf script`. The text may name a thread but not its
 * process, or neither, and a call chain has file offsets in place of addresses.
 * A sample whose process is not named costs a look at every process.
 */
#pragma once

#include "collector/import/perf_script/line.h"
#include "collector/import/recording.h"

/* Set `recording`, and zero the rest. */
struct script_places {
	struct recording *recording;
	struct map threads;    /* by TID */
	uint64_t kernel_start; /* 0 if no line gave it */
	int32_t last_pid;
	bool chains_have_addresses;		 /* as in older versions of perf */
	uint64_t user_samples, placed, doubtful; /* the last fit several files, and count as unmapped */
};

void script_places_clear(struct script_places *places);
/* Plays a record other than a sample into the recording. */
int script_places_apply(struct script_places *places, struct perf_record *record, struct error *err);
/*
 * Sets the pid, tid, mode and IP of a sample that has its branches. `leaf` if the address is from a call chain.
 * False if it counts as unmapped.
 */
bool script_places_find(struct script_places *places, const struct script_line *line, bool leaf,
			struct perf_record *record);
/* The address in that process of a frame above the leaf, or 0 if it fits no one file. */
uint64_t script_places_find_frame(struct script_places *places, const struct script_line *frame, int32_t pid);
