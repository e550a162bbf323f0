/* Reads snapshots, and other databases of profd's, into one. All that they hold is checked first. */
#pragma once

#include "common/base/map.h"
#include "store/merge/merge.h"

struct merging {
	struct store *staging;	/* inside a transaction */
	struct map sound_blobs; /* by hash: most hosts have the same layouts */
	int scratch_fd;		/* a file that is overwritten with the migrated copy of each old input */
};

/* Checks all of the file, then adds it. `name` is inert, and begins the message. */
int merging_add_file(struct merging *merging, int fd, const char *name, struct error *err);

/* store_merge(), with the evidence of samples brought up to date on the way. */
void merge_with_evidence(struct store *store, struct store *from, const struct store_filter *filter,
			 const struct row_ids *binaries, struct absorbed *sum);
