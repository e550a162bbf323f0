/*
 * Hears of deploys to the watched paths as they happen, and keeps the gates, which hold the first start of a new file
 * until it is armed. Without CAP_SYS_ADMIN there are none, and a start that is ahead of the probes counts as unseen.
 * One thread at a time.
 */
#pragma once

#include "collector/probes/guard/gate.h"
#include "common/base/map.h"
#include "daemon/watch/route.h"

enum {
	GATE_PLAIN,
	GATE_OVERLAY, /* see gate.h */
	GATES,
};

struct lookout {
	struct gate_setup setup;
	int inotify_fd;		   /* readable when a route may have changed; -1 if the host has none left */
	struct gate *gates[GATES]; /* NULL until one is needed */
	struct map guarded;	   /* a set of directories, by device, inode and birth */
};

/* Makes sure that `gates[kind]` exists. It lasts until lookout_end_gates(). */
int lookout_open_gate(struct lookout *lookout, size_t kind, struct error *err);
/* False if a start at the end of the route could have got past the gate until now. */
bool lookout_add(struct lookout *lookout, const struct route *route, bool is_library);
/* Closes the gates. Call it once they guard no file. */
void lookout_end_gates(struct lookout *lookout);
/* Whether any route may have changed since the last call. */
bool lookout_take_news(struct lookout *lookout);

struct tickets {
	uint64_t items[GATES];
};

/* Asks each gate for its ticket; see gate.h. */
struct tickets lookout_tickets(struct lookout *lookout, struct file_states *started);
void lookout_release(struct lookout *lookout, const struct gate_rules *rules, struct tickets tickets);
