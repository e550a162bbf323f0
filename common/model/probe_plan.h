/* What the worker's `plan_probes` hands to the daemon: one struct planned_file, and then the probes by file offset. */
#pragma once

#include "common/base/vec.h"
#include "common/model/recorded_mapping.h"

#define MAX_FINISHERS 8
#define MAX_CODE_SEGMENTS 8

/* Where a file's code lies. */
struct code_map {
	struct code_segment segments[MAX_CODE_SEGMENTS];
	uint64_t count;
	uint64_t base_vaddr; /* of the file's first byte */
	uint64_t end_vaddr;  /* of its last segment of any kind */
	uint64_t hash;	     /* of the first segment; see code_map_hash() */
};

/* An instruction of the file. */
struct probe_place {
	uint64_t file_offset, vaddr;
	uint64_t entry_vaddr; /* the start of the function or block whose entry it shows; evidence goes by this */
};

struct planned_file {
	struct code_map code;	 /* without its hash */
	uint64_t starter_offset; /* or 0 */
	struct probe_place finishers[MAX_FINISHERS];
	uint64_t finisher_count;
	uint64_t unwatchable; /* the functions that get no probe */
	uint64_t is_library;
	int64_t latest_ns;  /* the end of this host's last period of the build */
	int64_t watched_ns; /* in all those periods */
};

struct planned_probe {
	struct probe_place place;
	uint64_t owner_vaddr; /* the start of its function */
	uint64_t size;	      /* of its function, or of its block */
	uint64_t ran;	      /* MARK_* if this host's evidence shows that it ran, so that it needs no probe */
	int64_t ran_ns;
	int64_t last_ns;       /* when it last ran, if rounds have kept track of that; else 0 */
	uint64_t is_block;     /* it is there only because lines are watched */
	uint64_t leader_vaddr; /* equal for all the parts of a source function */
};

DEFINE_VEC(planned_probes, struct planned_probe)
