/*
 * The one thread that writes the database. It takes the collector's windows, has their binaries identified, and stores
 * them and the evidence of probes. Other threads hand it their writing as tasks.
 */
#pragma once

#include "daemon/ingest/examine.h"
#include "daemon/upkeep/upkeep.h"
#include "store/reserve.h"

/* Another program's lock that is older than this is reported, and `status` does not wait for it. */
#define BRIEF_LOCK_NS (500 * NS_PER_MS)

struct writer;

struct writer_setup {
	struct collector *collector;
	struct store *store;
	const struct cache *cache;
	const struct live_config *config;
	const struct upkeep *upkeep; /* makes room when the disk is full */
	struct examiner examiner;
	bool is_daemon; /* rather than a recording, which no later profd continues */
};

/* The evidence of probes. The writer's thread calls these after each window. */
struct evidence_feed {
	void *context;
	/* With `all`, it stores even mere watched time, up to now. */
	void (*store)(void *context, bool all);
	/* Adds the builds with findings that could not be stored. */
	void (*list_unstored)(void *context, struct unstored *unstored);
	/* Called last, once nobody waits for the writer. */
	void (*fill_cache)(void *context);
};

int writer_new(struct writer_setup setup, struct writer **ret, struct error *err);
/* Call it before the collector starts. */
void writer_set_feed(struct writer *writer, struct evidence_feed feed);
/* profd is stopping: all that is left to write gets only a little longer to wait for a lock. Takes NULL. */
void writer_hurry(struct writer *writer);
/* Stores what is queued first. Stop the collector before. Fails if the last window could not be stored. */
int writer_finish(struct writer *writer, struct error *err);
void writer_free(struct writer *writer);

/* The collector's sink; its context is the writer. */
collector_sink_fn writer_offer;
void writer_want_tables(void *context);

typedef int writer_task_fn(struct store *store, void *context, struct error *err);
/* Has the writer thread call `run`, and returns its result. It fails with -EBUSY if the database stays locked. */
int writer_run(struct writer *writer, writer_task_fn *run, void *context, struct error *err);
/* For a long task, between two transactions: does the work that has come meanwhile. */
void writer_catch_up(struct writer *writer);

/* Any other thread. */
/* This database's origin on this host, and that host's raw id. */
int64_t writer_origin(const struct writer *writer);
const char *writer_host_id(const struct writer *writer);
/* Waits until all that was sampled or seen by probes so far is stored. If it is not, says why. */
int writer_sync(struct writer *writer, int64_t lock_patience_ns, struct error *err);
/* Has the next writer_sync() also store the time since the last samples. */
void writer_want_idle_time(struct writer *writer);
/* Fails while another program's lock holds storing up, and says for how long it has. */
int writer_check_held_up(struct writer *writer, struct error *err);
/* Whether probes have seen something that the disk has no room for, without which live code may look dead. */
bool writer_lacks_findings(struct writer *writer);
/* Adds its counters, for `profctl status`. */
void writer_describe(struct writer *writer, json_t *object);
