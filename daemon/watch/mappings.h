/*
 * What the sampled processes map as code, as far as it concerns a watch: copies of a watched build, and starts of a
 * deployed file that came before its probes. Those may be too brief for a sample or a scan of /proc. Any thread; the
 * lock is never held across a call that can block.
 */
#pragma once

#include <pthread.h>

#include "collector/live/inspector.h"
#include "collector/probes/proof/loads.h"
#include "common/base/map.h"

#define RECENT_MAPPINGS 4096

/* A watched file. */
struct mapped_file {
	const void *owner; /* NULL once it is no longer watched */
	struct file_id id;
	struct code_map code;
	char *path;		    /* as mapped_file_path() */
	int64_t since_ns, until_ns; /* wall time in which it was deployed but had no probes */
	bool missed;		    /* it was mapped then */
	int64_t dropped_ns;	    /* monotonic */
};

/* A process that has mapped another file with the code or the path of a watched one, or an overlay's view of that. */
struct twin {
	const void *owner; /* of the watched file with its path, or NULL; only to compare with */
	uint64_t code_hash, inode;
	int32_t pid;
	int fd;
	char *path;
};

struct twins {
	VEC_FIELDS(struct twin);
};

void twins_clear(struct twins *twins);

struct mappings {
	int wake_fd; /* an eventfd, written when there is something to take */
	pthread_mutex_t lock;
	VEC(struct mapped_file) files;
	struct twins twins;
	struct map unrelated; /* a set: versions of files that were compared with some code, and differ */
	struct recent_mapping {
		uint64_t inode;
		int64_t time_ns;
	} recent[RECENT_MAPPINGS];
	size_t recent_count;
};

void mappings_clear(struct mappings *mappings);

/* Their context is the mappings. */
mapping_observer mappings_observe;
void mappings_note_start(void *context, uint64_t inode);

void mappings_add_file(struct mappings *mappings, const void *owner, int fd, struct file_id id,
		       const struct code_map *code);
void mappings_drop_file(struct mappings *mappings, const void *owner);
/* The file has its probes now, and could be started without them since that wall time. */
void mappings_note_armed(struct mappings *mappings, const void *owner, int64_t since_ns);
/* Whether a start in that time has become known since the last call. */
bool mappings_take_missed(struct mappings *mappings, const void *owner);
struct twins mappings_take_twins(struct mappings *mappings);
