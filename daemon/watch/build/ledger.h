/*
 * One run of probe evidence on this host: what has run, and what is not stored in its final form yet. It needs no
 * database; what a failed flush could not store stays for the next. One thread at a time.
 */
#pragma once

#include <time.h>

#include "common/model/evidence.h"

/* One reading of the clocks. */
struct moment {
	int64_t tick_ns; /* coarse: it only shows steps of the wall clock, so tests can move it without the kernel's
			    times */
	int64_t wall_ns, monotonic_ns;
};

static inline struct moment moment_now(void)
{
	struct timespec tick;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
	return (struct moment){ tick.tv_sec * NS_PER_SECOND + tick.tv_nsec, clock_wall_ns(), clock_monotonic_ns() };
}

/* What is to be stored. */
struct ledger_entries {
	int64_t run;
	int64_t restarted_ns; /* if not 0, the evidence of earlier runs is to be taken back first */
	struct marks marks;
	uint32_t first_position;      /* in the run, of the first of `periods` */
	struct watch_periods periods; /* the last is the current one */
	struct strings copies;
	uint64_t voids; /* the number of unstored periods that void earlier time */
};

void ledger_entries_clear(struct ledger_entries *entries);

struct ledger {
	struct ledger_entries entries;
	struct map ran;		      /* a set of addresses */
	struct map lost;	      /* a set: those whose loss is entered for the current arming, until they run */
	struct map dormant;	      /* a set: entries that have run, and have a probe again that is not hit yet */
	struct marks early;	      /* runs in a start-up, of functions that have not been watched since */
	struct marks recent;	      /* other runs, which an exit may yet follow */
	int64_t armed_ns;	      /* the start of the latest armed period that did not just go on at midnight */
	VEC(struct roster *) reduced; /* `rosters` less the entries that had no probe; kept while a period has them */
	VEC(struct roster *) rosters; /* with their site tables; the last, and those that a period needs */
	int64_t latest_ns;	      /* the latest wall time in any period, though the clock may have gone back */
	int64_t sound_ns;	      /* monotonic: since then it has been armed, or paused for readers */
	struct moment counted;	      /* up to which the current period reaches */
	uint64_t waiting_starts;      /* seen while blind, and counted with the next armed period */
	bool voided;	      /* since this was last cleared: a crash must not lose that, so it is stored at once */
	bool periods_changed; /* by more than the passing of time */
};

void ledger_init(struct ledger *ledger);
void ledger_clear(struct ledger *ledger);
/* Forgets everything, begins a new run, and has the next flush take back the earlier ones. */
void ledger_restart(struct ledger *ledger, struct moment now);

bool ledger_has_run(const struct ledger *ledger, uint64_t vaddr);
/* The mark says that a site ran or that its probe was lost. A mark that says nothing new is dropped. */
void ledger_add_mark(struct ledger *ledger, struct mark mark);
/* The same for a run that is news even if the site has run before. Its probe is spent. */
void ledger_add_run(struct ledger *ledger, struct mark mark);
/* `path` is raw. */
void ledger_add_copy(struct ledger *ledger, const char *path);

/* Takes over the roster and its site table, which is allocated. The armed periods from now on have it. */
void ledger_set_roster(struct ledger *ledger, struct roster *roster);
/* WATCH_ENDED if there is no period. */
enum watch_state ledger_state(const struct ledger *ledger);
/* Begins a period. The previous one is extended to now, but gains no watched time. */
void ledger_begin(struct ledger *ledger, enum watch_state state, struct moment now);

/* What has happened since the current period was last extended. */
struct ledger_progress {
	int64_t loaded_ns; /* dropped unless the period is armed */
	uint64_t starts, unseen_starts;
};

/* Extends the current period, or begins another at midnight or after a step of the clock. */
void ledger_extend(struct ledger *ledger, struct moment now, struct ledger_progress progress);

/* Whether it holds more than watched time that is not stored yet. */
bool ledger_has_news(const struct ledger *ledger);
/* Whether it holds anything without which the stored time would make live code look dead. */
bool ledger_has_findings(const struct ledger *ledger);
/* Copies what is to be stored, so that the ledger may change while the copy is written. */
struct ledger_entries ledger_copy_entries(struct ledger *ledger);
/* Tells the ledger whether that copy was stored. */
void ledger_settle(struct ledger *ledger, const struct ledger_entries *copy, bool stored);
