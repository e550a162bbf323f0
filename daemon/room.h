/* Waiting at the start for a disk that is too full to open the database on. */
#pragma once

#include <event2/event.h>

#include "common/base/error.h"

/*
 * Runs the loop until it is worth trying again. Meanwhile each client gets `why` for an answer, and the service
 * manager its pings. Returns false if a signal has broken the loop.
 */
bool room_wait(struct event_base *loop, int listener_fd, const char *database, const struct error *why);
