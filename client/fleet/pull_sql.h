/* The questions that `profctl fleet` asks of the server, in SQL that old and new releases of ClickHouse share. */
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
	unsigned hops;	  /* how many times the builds of a program are followed to their other file names */
};

/* `selector` is from command_selector(). */
int fleet_choice_init(struct fleet_choice *choice, const json_t *selector, struct error *err);
void fleet_choice_clear(struct fleet_choice *choice);

struct question {
	const struct row_column *columns;
	const char *statement; /* with blanks for fleet_fill_in() */
};

/* PULLED_BUILDS is for all batches at once, and has the build that was last active at the end. */
extern const struct question pull_questions[PULLED_REPLIES];

/* clang-format off */
/* The evidence records whose watched time is newer than what ran in them. */
extern const struct question question_lost_hits;
#define LOST_HITS(X, R) X(R, version_key, U64) X(R, host, TEXT)
DEFINE_ROW(lost_hits, LOST_HITS)

extern const struct question question_listing;
#define LISTED_BUILD(X, R) X(R, identity, TEXT) X(R, last_path, TEXT) X(R, id, TEXT) X(R, hosts, COUNT) \
	X(R, watching_hosts, COUNT) X(R, samples, COUNT) X(R, active_ns, TIME)
DEFINE_ROW(listed_build, LISTED_BUILD)
/* clang-format on */

/* Gives no rows, or fails with -ENOENT on a server that only release 0.1.0 has pushed to. */
extern const struct question question_has_runs;

/* `batch` holds identities, or is NULL. The caller frees the statement. */
char *fleet_fill_in(const struct question *question, const struct fleet_choice *choice, const struct strings *batch);
