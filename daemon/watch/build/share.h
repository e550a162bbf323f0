/*
 * Keeps the starts of a short-lived program cheap, by arming one share of its functions at a time. A share is a range
 * of addresses, so it touches few pages, and is drawn at random, so it does not depend on what the program does. Call
 * these with the monitor's lock held.
 */
#pragma once

#include "daemon/watch/build/ledger.h"
#include "daemon/watch/build/plan.h"

/* The functions whose leaders begin in this range. All zeroes stands for every function. */
struct share {
	uint64_t from_vaddr, to_vaddr;
};

static inline bool share_holds(struct share share, const struct planned_probe *probe)
{
	return !share.to_vaddr || (probe->leader_vaddr >= share.from_vaddr && probe->leader_vaddr < share.to_vaddr);
}

/* Times are monotonic. */
struct shares {
	struct share armed;
	uint64_t count;	  /* that there were to draw from; 0 if all functions are armed */
	uint64_t allowed; /* the probes that a share could have when it was drawn */
	struct ledger_progress batch;
	int64_t run_ns;	   /* the least mean length of a batch of runs, or 0 before the first is complete */
	int64_t server_ns; /* when a long-lived process was last seen, or 0 */
	uint64_t rate_cap; /* on the probes, because of many starts; or 0 */
	int64_t capped_ns, due_ns;
	int64_t excused_ns; /* until then, processes that began while the share changed void nothing; or 0 */
	bool has_run;	    /* with this share */
};
