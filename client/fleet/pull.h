/* Has the server add up a part of the fleet, and writes the sums as a database. */
#pragma once

#include "client/fleet/clickhouse.h"
#include "client/fleet/pull_sql.h"

/* Fails unless `path` is free, empty, or an earlier pull with nothing added to it. */
int pull_check_target(const char *path, struct error *err);

/* Replaces `path` at once, or leaves it alone. The result has binaries, hosts, samples, bytes and warnings. */
int pull_database(struct clickhouse *server, struct fleet_choice *choice, bool with_counts, const char *path,
		  json_t **ret, struct error *err);

/* For a short reply, which lasts until the next one. `batch` may be NULL. */
int pull_ask(struct clickhouse *server, const struct question *question, const struct fleet_choice *choice,
	     const struct strings *batch, struct cursor *ret, struct error *err);
/* The error for a list of builds that cannot be read. */
int pull_refuse_list(struct error *err);
/* Sets choice->has_runs. */
int pull_ask_format(struct clickhouse *server, struct fleet_choice *choice, struct error *err);
