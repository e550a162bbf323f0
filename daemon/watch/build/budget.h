/* What the probes of one build may cost the processes that run it, and when to try again after they cost more. */
#pragma once

#include "common/model/evidence.h"
#include "daemon/config.h"

/* Since the last check, except for the memory and the first hits. */
struct probe_costs {
	uint64_t memory_bytes;
	uint64_t placements; /* probes that the kernel put into starting processes */
	uint64_t starts, traps;
	uint64_t warming_hits;	   /* the first hits since a file was armed with its blocks */
	uint64_t file_share_bytes; /* of the memory budget: a file that cannot cost more needs no measuring */
};

struct budget {
	const struct watch_config *limits;
	double placements, traps;			  /* spent beyond the steady rates */
	int64_t checked_ns, armed_ns, pause_ns, retry_ns; /* monotonic */
};

/* Zero costs, to which each file of the build adds its own. */
struct probe_costs budget_no_costs(const struct budget *budget, size_t files);
/* WATCH_ARMED, or the budget that is overdrawn, with a sentence in `why`. */
enum watch_state budget_check(struct budget *budget, const struct probe_costs *costs, int64_t now_ns,
			      struct error *why);
/* Whether starts have spent half of what they may. */
bool budget_is_pressed(const struct budget *budget);
/* Sets `retry_ns`. Each pause that follows soon after another is twice as long. */
void budget_back_off(struct budget *budget, int64_t now_ns);
