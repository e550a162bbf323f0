/* The methods of a request, for the client, the daemon and the worker. */
#pragma once

#include "common/base/error.h"
#include "common/base/wire/json.h"

/* Each includes those before it. */
enum right {
	RIGHT_NONE,
	RIGHT_QUERY,	/* members of the group */
	RIGHT_CHANGE,	/* root and the daemon's user */
	RIGHT_INTERNAL, /* no client: only profd asks its worker for these */
};

/* Each lane has slots of its own in the daemon, so slow work in one holds up no other. */
enum job_lane {
	LANE_WORK,   /* queries, imports and the daemon's own rounds */
	LANE_STATUS, /* `status` and the list of watches */
	LANE_WATCH,  /* starting and ending watches */
	LANES
};

enum method_flag {
	TAKES_SELECTOR = 1 << 0,
	SHOWS_CODE = 1 << 1,	 /* so a user gets only the cached binaries that they could read */
	NEEDS_RUNNING = 1 << 2,	 /* the daemon lists the programs that are running */
	NEEDS_FINDINGS = 1 << 3, /* it is refused while something that probes saw is not stored */
	WARMS_HEAP = 1 << 4,	 /* it reads one binary after another, and should be quick */
	EDITS_DATABASE = 1 << 5, /* so `profctl --db` creates the file, and opens it for writing */
	NEEDS_WATCHES = 1 << 6,	 /* so it is refused by a profd that only serves a file */
};

enum method_id {
	METHOD_ADD_SYMBOLS,
	METHOD_ANNOTATE,
	METHOD_BINARIES,
	METHOD_CHECK,
	METHOD_COVERAGE,
	METHOD_BOOST,
	METHOD_DEADCODE,
	METHOD_DENSITY,
	METHOD_DOCTOR,
	METHOD_EXPORT,
	METHOD_FINISH,
	METHOD_FORGET,
	METHOD_HEATMAP,
	METHOD_PAGE,
	METHOD_HOSTS,
	METHOD_IMPORT,
	METHOD_OUTBOX,
	METHOD_PACK,
	METHOD_MERGE,
	METHOD_PROCESSES,
	METHOD_SNAPSHOT,
	METHOD_STACKS,
	METHOD_STATUS,
	METHOD_SYMBOLS,
	METHOD_TOP,
	METHOD_DIFF,
	METHOD_UNWATCH,
	METHOD_WATCH,
	METHOD_WATCHES,
	METHOD_CHECK_FILES,
	METHOD_IDENTIFY,
	METHOD_MIGRATE,
	METHOD_NAME_JIT,
	METHOD_PLAN_PROBES,
	METHOD_PULL,
	METHOD_SAMPLE_EVIDENCE,
	METHOD_UNWIND_TABLE,
	METHODS
};

struct method {
	const char *name;
	enum right needs;
	const char *params; /* besides the selector's, separated by spaces */
	unsigned flags;	    /* enum method_flag */
	enum job_lane lane;
};

extern const struct method methods[METHODS];

/* METHODS if there is none of that name. */
enum method_id method_find(const char *name);
/* Fails with -EUSAGE if `params`, which may be NULL, has a name that the method does not take. */
int method_check_params(const struct method *method, const json_t *params, struct error *err);
