/* What a watch would arm, cost and refuse. It sets no probe, stores nothing and takes no lock, but it blocks. */
#pragma once

#include "daemon/watch/monitor.h"

struct dry_request {
	bool rearm, unprotected, lines; /* as the flags of `profctl watch` */
};

/* Each puts `planned` and `warnings` in `result`. A file that would be refused is a row, not a failure. */
void dry_run_file(const struct monitor *monitor, const char *path, int fd, struct dry_request request, json_t *result);
int dry_run_target(const struct monitor *monitor, const char *name, struct dry_request request, json_t *result,
		   struct error *err);
