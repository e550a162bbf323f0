/*
 * The questions that `profctl fleet` asks of the server, in SQL that old and new releases of ClickHouse share.
 * The caller frees each statement.
 */
#pragma once

#include "common/error.h"
#include "common/json.h"
#include "common/pulled.h"
#include "common/vec.h"

/* A selector, as conditions. */
struct fleet_choice {
	char *family;	/* on `identity`: the builds that --binary and the choice of processes lead to */
	char *counts;	/* on a row of counts */
	char *evidence; /* on a row of evidence: the host */
	char *watched;	/* on a row of evidence: the time */
	char *chunks;	/* on `c_comm`, `c_unit` and `c_cgroup`; NULL if no processes are chosen */
};

/* `selector` is from command_selector(). */
int fleet_choice_init(struct fleet_choice *choice, const json_t *selector, struct error *err);
void fleet_choice_clear(struct fleet_choice *choice);

/* For PULLED_BUILDS, all batches at once and the last active last. `batch` holds identities, for the others in one. */
char *pull_statement(const struct fleet_choice *choice, enum pulled_reply reply, const struct strings *batch);
/* For each build: identity, path, build_id, and in 8 bytes each its hosts, those that watch, samples and last time. */
char *listing_statement(const struct fleet_choice *choice);
