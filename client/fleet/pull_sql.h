/*
 * The questions that `profctl fleet` asks of the server, in SQL that old and new releases of ClickHouse share.
 * The caller frees each statement.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "common/base/wire/json.h"
#include "common/fleet/pulled.h"

/* A selector, as conditions. */
struct fleet_choice {
	char *seeds;	/* on `identity`: the builds that --binary and the choice of processes lead to; NULL for all */
	char *counts;	/* on a row of counts */
	char *evidence; /* on a row of evidence: the host */
	char *watched;	/* on a row of evidence: the time */
	char *chunks;	/* on `c_comm`, `c_unit` and `c_cgroup`; NULL if no processes are chosen */
	char *periods;	/* on a row with periods: the time; NULL if none is chosen */

	bool has_runs;	  /* the server has the tables of format 2 */
	bool no_settings; /* the user may change none, as with readonly = 1 */
	unsigned hops;	  /* through so many builds with several file names, a program leads to further builds */
};

/* `selector` is from command_selector(). */
int fleet_choice_init(struct fleet_choice *choice, const json_t *selector, struct error *err);
void fleet_choice_clear(struct fleet_choice *choice);

/* Gives no rows, or fails with -ENOENT on a server that only the first release has pushed to. */
char *runs_statement(void);
/* Whether that reply is to be asked of the server at all. */
bool pull_has_reply(const struct fleet_choice *choice, enum pulled_reply reply);
/* For PULLED_BUILDS, all batches at once and the last active last. `batch` holds identities, for the others in one. */
char *pull_statement(const struct fleet_choice *choice, enum pulled_reply reply, const struct strings *batch);
/* For each record whose watched time is newer than what ran in it: 8 bytes that name it, and its host. */
char *lost_hits_statement(const struct fleet_choice *choice, const struct strings *batch);
/* For each build: identity, path, build_id, and in 8 bytes each its hosts, those that watch, samples and last time. */
char *listing_statement(const struct fleet_choice *choice);
