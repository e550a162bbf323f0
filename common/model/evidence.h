/* One source's account of which functions of one binary ran, and of when it would have noticed. */
#pragma once

#include "common/base/map.h"
#include "common/model/marks.h"
#include "common/model/roster.h"

/* The longest run that a user can state for an instrumented build. */
#define MAX_RAN_FOR_DAYS 3650

/* Runs of probes are numbered at random from here on. Those of format 1 go by their time, which is lower. */
#define FIRST_PROBE_RUN (INT64_C(1) << 62)

/*
 * The `time_ns` of a run of probes is its rank: its start, or just above the rank of the host's last run. If the clock
 * has gone back, it is this much above every date and rank from the earlier starts of profd.
 */
#define RUN_RANK_GAP_NS NS_PER_SECOND

enum evidence_source {
	EVIDENCE_SAMPLES, /* samples and branch records: no periods, and only marks of what ran */
	EVIDENCE_PROBES,
	EVIDENCE_INSTRUMENTATION,
	EVIDENCE_SOURCES,
};

/* The values are stored. A hole between a host's periods is time in which profd was not running, unless marked. */
enum watch_state {
	WATCH_ARMED = 0,

	/* Markers: periods of no length, which explain the hole after them. */
	WATCH_OFF = 1,	 /* unwatched on request: blind if another period follows */
	WATCH_ENDED = 6, /* a recording ended, the build was replaced or the clock stepped: not blind */

	/* Blind, for a cause that may depend on what the program was doing. All time before its end is void. */
	WATCH_OVER_MEMORY = 2,
	WATCH_OVER_EXEC_RATE = 3,
	WATCH_OVER_TRAP_RATE = 4,
	WATCH_FAILED = 5,	  /* the kernel or the file would not have the probes */
	WATCH_UNSEEN_START = 7,	  /* a process ran whose start was not seen */
	WATCH_UNWATCHED_COPY = 8, /* a process ran the build from a file without probes */

	/* Blind, for a cause that does not. It is tolerated while it is small. */
	WATCH_NO_FILE = 9, /* the watched path led to no complete program */

	/* These void, and have no length. */
	WATCH_FORGOTTEN = 10,	  /* evidence of what ran in some build went, to the size cap or to `watch --rearm` */
	WATCH_UNSEEN_DEPLOY = 11, /* a new build was in place, and could be started unnoticed, before it was armed */
	WATCH_UNPROVEN = 12,	  /* the time before is of format 1, which kept no proof that the probes were there */

	WATCH_READER = 13,    /* tolerated while it is small: the probes were lifted for a process that read the file */
	WATCH_SUSPENDED = 14, /* voids: the probes may have killed a process, and stay lifted */
	WATCH_STATES = 15,
};

static inline bool watch_state_is_marker(enum watch_state state)
{
	return state == WATCH_OFF || state == WATCH_ENDED;
}

static inline bool watch_state_voids(enum watch_state state)
{
	return state != WATCH_ARMED && state != WATCH_NO_FILE && state != WATCH_READER && !watch_state_is_marker(state);
}

/* Within one UTC day. One that voids may have no length, and never ends before an earlier period of its record. */
struct watch_period {
	int64_t start_ns, end_ns; /* wall time */
	enum watch_state state;
	int64_t loaded_ns;	     /* watched time: the probes were proven to be in a process seen from its start */
	uint64_t starts;	     /* processes that were seen from their start */
	uint64_t unseen_starts;	     /* the most processes at one time that were not */
	const struct roster *roster; /* what was watched; borrowed; NULL unless the state is WATCH_ARMED */
};

DEFINE_VEC(watch_periods, struct watch_period)

/*
 * What one source saw of one build in one run. A run has a single writer and is never resumed: each start of profd
 * begins new ones, so a restore or a clone cannot fork it. It holds every hit that its periods go with, and only grows.
 */
struct evidence {
	enum evidence_source source;
	char *host_id, *host_name; /* inert */
	/* Samples: the end of the last window that is in the marks. Probes: the rank. Otherwise: the start. */
	int64_t time_ns;
	struct marks marks;	      /* normalized; in a list, they are pooled instead */
	struct watch_periods periods; /* in the order in which they happened, whatever the clock said */
	struct strings copies;	      /* inert paths of files of the same build that ran without probes */
	uint32_t build;		      /* tells builds apart, where a list has several */
	/* Not stored: what evidence_list_add() keeps of the times of its marks. 0 if it had none. */
	struct {
		int64_t first_ns; /* nothing in it ran earlier */
		int64_t by_ns;	  /* something in it had run by then */
		int64_t after_ns; /* something in it ran no earlier */
	} sampled;
};

void evidence_clear(struct evidence *evidence);

/* Any number of records. Their marks are pooled, so its size does not grow with hosts times functions. */
struct evidence_list {
	VEC_FIELDS(struct evidence);
	struct marks ran;	  /* of all records, lost probes included, in no order */
	struct map ran_positions; /* by address: from 1, in `ran` */
	uint64_t samples;	  /* in those marks */
	struct map lost_until;	  /* by address: the end of its latest loss, which a run hides in `ran` */
	/* What the periods borrow: struct roster and struct sites, owned, under keys of the caller's choice. */
	struct map rosters, site_tables;
};

/* Takes the record over, and pools its marks. */
void evidence_list_add(struct evidence_list *list, struct evidence *record);
/* By host, in an order that does not depend on how a database came by the records. */
void evidence_list_sort(struct evidence_list *list);
/* Leaves only what says who watched when: no marks, and no roster in any period. */
void evidence_list_drop_marks(struct evidence_list *list);
void evidence_list_clear(struct evidence_list *list);
