/* The parts that requests are answered from. Only the server sees them all. Fixed between start-up and shutdown. */
#pragma once

#include "daemon/upkeep/symbols.h"
#include "daemon/watch/watch_list.h"

enum service_role {
	SERVICE_DAEMON, /* samples, and listens on the socket */
	SERVICE_RECORD, /* samples for one profctl, and ends with it */
	SERVICE_FILE,	/* only answers that profctl */
	SERVICE_EDIT,	/* the same, for a command that changes the file */
};

struct service {
	enum service_role role;
	const struct live_config *config;
	struct store *store;
	struct worker_setup worker;
	struct cache cache;
	struct upkeep upkeep;
	struct symbol_finder *symbol_finder;
	int64_t started_ns; /* wall time */

	/* All NULL when it only serves a file for `profctl --db`. */
	struct collector *collector;
	json_t *plan; /* what it began to sample, as `status` shows it */
	struct writer *writer;
	struct watch_list *watch_list;
};
