/* Rereads the config file into a running service. Main thread only. */
#pragma once

#include "daemon/service.h"

/* Owns every config that it has loaded, since another thread may still be reading an old one. */
struct reloader {
	struct service *service;
	const struct config *first; /* what the settings that need a restart still are */
	VEC(struct config *) loaded;
	struct strings refusals;
};

/* A config that is wrong changes nothing. Logs the outcome. */
void reloader_run(struct reloader *reloader);
void reloader_clear(struct reloader *reloader);
