/*
 * The probe evidence of one build on this host, as it will be stored: its marks, and the periods that are not stored
 * in their final form yet. What a failed flush could not store stays for the next. One thread at a time.
 */
#pragma once

#include "daemon/store/evidence.h"

/* One reading of both clocks. */
struct moment {
	int64_t monotonic_ns, wall_ns;
};

struct ledger {
	struct evidence_key key;
	struct marks marks; /* normalized */
	int64_t began_ns;
	int64_t latest_ns;	      /* the latest wall time in any period, though the clock may have gone back */
	struct watch_periods periods; /* the last is the current one */
	struct moment counted;	      /* up to which the current period reaches */
	struct strings copies;
	bool marks_changed, restarted;
	bool periods_changed; /* by more than the passing of time */
	bool had_start;	      /* in a period before the current one */

	/* The current period's starts at two moments a while apart; see ledger_doubt_starts(). */
	uint64_t settled_starts, settling_starts;
	int64_t settling_ns;
};

static inline struct moment moment_now(void)
{
	return (struct moment){ clock_monotonic_ns(), clock_wall_ns() };
}

int ledger_load(struct ledger *ledger, struct store *store, const struct evidence_key *key, struct error *err);
void ledger_clear(struct ledger *ledger);
/* Forgets everything, and has the next flush forget what samples showed too. */
void ledger_restart(struct ledger *ledger, struct moment now);

bool ledger_has_run(const struct ledger *ledger, uint64_t vaddr);
/* Whether any process was watched from its start. */
bool ledger_has_start(const struct ledger *ledger);
/* NULL if there is none. */
const struct mark *ledger_find(const struct ledger *ledger, uint64_t vaddr);
void ledger_add_hits(struct ledger *ledger, const struct marks *hits);
/*
 * Begins an armed period, in which exactly these are armed or refused. A function that was armed before and is not
 * now loses its mark, which would speak for this period too.
 */
void ledger_arm(struct ledger *ledger, const struct marks *probed, struct moment now);
/* Begins a period in another state. The one before ends where it was last extended. */
void ledger_begin(struct ledger *ledger, enum watch_state state, struct moment now);
/* Extends the current period, or begins another at midnight or after a step of the clock. */
void ledger_extend(struct ledger *ledger, struct moment now, int64_t loaded_ns, uint64_t starts);
/* Takes back the latest starts: probes that go now may miss the rest of those processes' start-up. */
void ledger_doubt_starts(struct ledger *ledger);
void ledger_add_copy(struct ledger *ledger, const char *path);

/* Whether it holds more than watched time that is not stored yet. */
bool ledger_has_news(const struct ledger *ledger);
/* Inside a transaction. */
void ledger_write(const struct ledger *ledger, struct store *store);
/* Once that transaction is committed. */
void ledger_written(struct ledger *ledger);
