/* Whether this process can set probes, with which back end and at what price, or else why not. It sets none. */
#pragma once

#include "collector/probes/tracefs/layout.h"
#include "common/base/error.h"

/* Static text. */
struct probe_obstacle {
	const char *cause, *remedy;
};

/* What is known about a process that was refused. */
struct probe_standing {
	bool capable, filtered, locked_down;
};

/* 0, or -errno and the obstacle. */
int probe_access_try(struct probe_obstacle *ret);
/* NULL unless a try has chosen tracefs. */
const struct uprobe_layout *probe_access_layout(void);
struct probe_obstacle probe_access_explain(int code, struct probe_standing standing);

/* 0 if this process can set probes. Otherwise the error names the cause and the remedy. */
int probes_check(struct error *err);

/*
 * Where the kernel lacks uprobe_multi links, probes are defined in tracefs, and definitions outlive a killed process.
 * Call this before the first set: it names ours after the database, and deletes what earlier processes have left.
 * `is_locked` says that we hold that database.
 */
int probes_claim(const char *database, bool is_locked, struct error *err);
/* A service has CAP_DAC_OVERRIDE only to open tracefs. This uses it and drops it, so call it before any thread starts.
 */
void probes_drop_privilege(void);

/* With tracefs. The finisher checks them all in one loop, and defining them takes time by the square of their number.
 */
#define MAX_EVENT_PROBES 32768

/* Whether one file can have that many probes at once. */
bool probes_fit(size_t probes);

/* What probes cost with the back end that this kernel allows. */
struct probe_prices {
	int64_t placement_ns; /* of each probe, to each process that starts */
	size_t most_probes;   /* of one file at a time: more would take too long to lift */
};

struct probe_prices probes_prices(void);
/* About how long it takes to set that many. */
int64_t probes_arming_ns(size_t probes);
