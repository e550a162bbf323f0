/*
 * A plug-in that nobody loads has no process to prove its watched time, so it gets that of its service's programs.
 * Call these with the monitor's lock held, after the builds were brought up to now.
 */
#pragma once

#include "daemon/watch/watched_path.h"

/* Notes in the plug-ins among one target's watches what time the programs among them vouch for. */
void vouching_offer(const struct watched_paths *members);
/* Enters that time, once for all targets. */
void vouching_settle(struct monitor *monitor);
