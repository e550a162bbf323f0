/* Asking for a file to be watched, as `watch` and `record --probe` do. */
#pragma once

#include "client/session.h"
#include "common/base/text/options.h"

/* The path made absolute with its symbolic links left in, so that a deploy that moves one is followed. */
char *watching_path(const char *typed);
/* Opens the file with our user's rights, and returns once its probes are armed. */
int watching_start(struct session *session, const char *path, const struct options *flags, json_t **ret,
		   struct error *err);
