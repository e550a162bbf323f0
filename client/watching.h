/* Asking for a file to be watched, as `watch` and `record --probe` do. */
#pragma once

#include "client/session.h"
#include "common/base/text/options.h"

/* The path made absolute with its symbolic links left in, so that a deploy that moves one is followed. */
char *watching_path(const char *typed);
/* For a target's name, such as "unit:nginx". Returns once the files that it has now are armed. */
int watching_start_target(struct session *session, const char *name, const struct options *flags, json_t **ret,
			  struct error *err);
/* Opens the file with our user's rights, and returns once its probes are armed. */
int watching_start(struct session *session, const char *path, const struct options *flags, json_t **ret,
		   struct error *err);
