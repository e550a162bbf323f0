/*
 * The one thread that writes the database. It takes the collector's windows, has their binaries identified, and stores
 * them and the evidence of probes. Other threads hand it their writing as tasks.
 */
#pragma once

#include "collector/live/collector.h"
#include "daemon/service.h"

int writer_new(const struct service *service, struct writer **ret, struct error *err);
/* profd is stopping: all that is left to write gets only a little longer to wait for a lock. Takes NULL. */
void writer_hurry(struct writer *writer);
/* Stores what is queued first. Stop the collector before. Fails if the last window could not be stored. */
int writer_finish(struct writer *writer, struct error *err);
void writer_free(struct writer *writer);

/* The collector's sink; its context is the writer. */
collector_sink_fn writer_offer;

typedef int writer_task_fn(const struct service *service, void *context, struct error *err);
/*
 * Has the writer thread call `run`, and returns its result. It fails with -EBUSY if the database stays locked. A
 * service that samples nothing has no such thread and only one client, so there the caller runs it.
 */
int writer_run(const struct service *service, writer_task_fn *run, void *context, struct error *err);
/* For a long task, between two transactions: does the work that has come meanwhile. Takes NULL. */
void writer_catch_up(struct writer *writer);

/* Any other thread. */
/* This database's origin on this host, and that host's raw id. */
int64_t writer_origin(const struct writer *writer);
const char *writer_host_id(const struct writer *writer);
/* Waits until all that was sampled or seen by probes so far is stored. If it is not, says why. */
int writer_sync(struct writer *writer, struct error *err);
/* The same, but it gives up within a second if another program has locked the database. */
int writer_sync_briefly(struct writer *writer, struct error *err);
/* Fails while such a lock holds storing up, and says for how long it has. */
int writer_check_held_up(struct writer *writer, struct error *err);
/* Fails while probes have seen something that the disk has no room for, without which live code may look dead. */
int writer_check_findings(struct writer *writer, struct error *err);
/* Adds its counters, for `profctl status`. */
void writer_describe(struct writer *writer, json_t *object);
