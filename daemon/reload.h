/* Rereads the config file into a running daemon. Main thread only. */
#pragma once

#include "collector/live/collector.h"
#include "daemon/config.h"

/* Owns every config that it has loaded, since another thread may still be reading an old one. */
struct reloader {
	struct live_config live;
	struct collector *collector; /* NULL until the daemon has started */
	const struct config *first;  /* what the settings that need a restart still are */
	VEC(struct config *) loaded;
	struct strings refusals;
};

/* The event loop's callback for SIGHUP. A config that is wrong changes nothing. Logs the outcome. */
void reloader_run(int signal_number, short what, void *context);
void reloader_clear(struct reloader *reloader);
