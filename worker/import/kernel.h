/* Names for the kernel of a recording that was made since this host last booted. */
#pragma once

#include "collector/import/recording.h"
#include "worker/query.h"

/* Stages the running kernel and returns its id, or 0 if the recording is not shown to be of it. */
int64_t import_stage_kernel(struct query *query, struct store *staging, const struct recording *recording,
			    const struct image *image, int64_t modified_ns);
/* By the host's name and the times so far. */
bool import_may_be_this_boot(const struct query *query, const struct recording *recording, int64_t modified_ns);
