/* Turns new counts into coverage evidence, which is small and stays when they go. A job's thread only. */
#pragma once

#include "daemon/ingest/writer.h"

/* Starts no worker if there are no new counts. */
int sample_evidence_update(struct store *store, const struct worker_setup *worker, struct writer *writer, int cancel_fd,
			   struct error *err);
