/* One source's account of which functions of one binary ran, and of when it would have noticed. */
#pragma once

#include "common/map.h"
#include "common/roster.h"

/* The longest run that a user can state for an instrumented build. */
#define MAX_RAN_FOR_DAYS 3650

enum evidence_source {
	EVIDENCE_SAMPLES, /* samples and branch records: no periods, and only marks of what ran */
	EVIDENCE_PROBES,
	EVIDENCE_INSTRUMENTATION,
	EVIDENCE_SOURCES,
};

/* The values are stored. A gap between two periods is time in which the daemon was down. */
enum watch_state {
	WATCH_ARMED = 0,
	WATCH_OFF = 1, /* unwatched on request: time that nobody expects to be covered */
	WATCH_OVER_MEMORY = 2,
	WATCH_OVER_EXEC_RATE = 3,
	WATCH_OVER_TRAP_RATE = 4,
	WATCH_FAILED = 5, /* the kernel or the file would not have it */
	WATCH_STATES,
};

/* Within one UTC day. Each arming begins a new one, and its marks are armed no later than `start_ns`. */
struct watch_period {
	int64_t start_ns, end_ns; /* wall time */
	enum watch_state state;
	int64_t loaded_ns; /* armed, while a process other than profd had the binary loaded: the watched time */
	uint64_t starts;   /* processes that loaded it while it was armed, and so were seen from their start */
	uint64_t elders;   /* processes that had it at the end, and are older than the watch */
};

DEFINE_VEC(watch_periods, struct watch_period)

struct evidence {
	enum evidence_source source;
	char *host_id, *host_name; /* inert */
	/* Samples: the end of the last window that is in the marks. Probes: when the watch began, or began afresh. */
	int64_t time_ns;
	struct marks marks;	      /* normalized */
	struct watch_periods periods; /* by time */
	struct strings copies;	      /* inert paths of files of the same build that ran without probes */

	/* In a list, these stand in for `marks`. */
	const struct marks *roster; /* the list's, or NULL */
	struct arming_times armed;
	uint32_t build; /* tells builds apart, where a list has several */
};

void evidence_clear(struct evidence *evidence);

/* Any number of records. Their marks are pooled, so its size does not grow with hosts times functions. */
struct evidence_list {
	VEC_FIELDS(struct evidence);
	struct marks ran;	  /* of all records, in no order */
	struct map ran_positions; /* by address: from 1, in `ran` */
	uint64_t samples;	  /* in those marks */
	struct map rosters;	  /* struct marks, owned, under keys of the caller's choice */
};

/* Takes the record over, and pools those of its marks that show something to have run. The others are dropped. */
void evidence_list_add(struct evidence_list *list, struct evidence *record);
/* By host, in an order that does not depend on how a database came by the records. */
void evidence_list_sort(struct evidence_list *list);
/* Leaves only what says who watched when. */
void evidence_list_drop_marks(struct evidence_list *list);
void evidence_list_clear(struct evidence_list *list);
