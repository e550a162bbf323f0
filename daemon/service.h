/* The parts of a running daemon that its threads share. Fixed between start-up and shutdown. */
#pragma once

#include "daemon/config.h"
#include "daemon/ingest/cache.h"
#include "daemon/worker.h"
#include "store/store.h"

struct collector;
struct watch_list;
struct writer;

enum service_role {
	SERVICE_DAEMON, /* samples, and listens on the socket */
	SERVICE_RECORD, /* samples for one profctl, and ends with it */
	SERVICE_FILE,	/* only answers that profctl */
	SERVICE_EDIT,	/* the same, for a command that changes the file */
};

struct service {
	enum service_role role;
	const struct config *_Atomic config; /* but for this, which a reload replaces; an old one stays valid */
	const char *_Atomic reload_error;    /* why the last reload was refused, or NULL; stays valid too */
	struct store *store;
	struct worker_setup worker;
	struct cache cache;
	int64_t started_ns; /* wall time */

	/* All NULL when it only serves a file for `profctl --db`. */
	struct collector *collector;
	struct writer *writer;
	struct watch_list *watch_list;
};

/* Until SIGTERM or SIGINT, or until the one client of `client_fd` leaves. Ends with a last flush. */
int service_run(const struct config *config, enum service_role role, int client_fd, struct error *err);
