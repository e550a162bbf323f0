/* Has workers identify a file and find the functions to probe. It blocks, but writes nothing to the database. */
#pragma once

#include <sys/stat.h>

#include "common/model/probe_plan.h"
#include "daemon/ingest/examine.h"

/* What the database is to learn of a watched file. */
struct introduction {
	struct file_findings findings;
	struct bytes survey; /* encoded */
	char *path, *real_path;
	int fd; /* for the cache */
	struct stat status;
	bool to_cache;
};

void introduction_free(struct introduction *introduction);
/* Stores the binary, its paths, names and survey. Returns its id, or -errno. Writer thread. */
int64_t introduction_store(struct store *store, const struct cache *cache, struct introduction *introduction,
			   struct error *err);
/* Copies the file to the cache. Apart from the rest, so that no answer waits for it. */
void introduction_cache(struct store *store, const struct cache *cache, const struct introduction *introduction);

struct planner {
	struct examiner examiner;
	const char *database, *host_id; /* where the worker looks up what has run already */
};

struct probe_plan {
	bool lines;  /* blocks get probes too */
	char *build; /* equal for the files of one build and owner */
	struct planned_file file;
	struct planned_probes probes;  /* by file offset, each once */
	struct planned_probes entries; /* a copy of those that are not of blocks */
	uint64_t slices;	       /* that take turns, if the entries are too many to have probes at once; else 1 */
	bool lacks_blocks;	       /* they were asked for, but are too many */
	struct introduction *introduction; /* until it is taken */
};

/*
 * Refuses what must not be probed. Set `lines` in the plan, and zero the rest; clear it even on failure. `cancel_fd` is
 * as in a worker_request.
 */
int plan_make(const struct planner *planner, int fd, const char *path, int cancel_fd, struct probe_plan *plan,
	      struct error *err);
void plan_clear(struct probe_plan *plan);
