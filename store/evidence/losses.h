/*
 * What is left of evidence that had to go: a note of which record it was, and of which program. It voids all watched
 * time of that program up to then, in any database that it is merged into, unless that database has the record.
 */
#pragma once

#include "common/model/evidence.h"
#include "store/reserve.h"

/* The run of counts or hits that went before they were evidence. No record has it. */
#define RUN_WITHOUT_EVIDENCE (-1)

struct loss {
	const char *stem;     /* a file name of the build, without its version */
	const char *identity; /* of the build */
	int64_t origin_id, run, version;
	int64_t lost_ns; /* no earlier than any watched time that the record qualified */
};

/* Returns whether the database has changed. The texts are inert. */
bool store_unite_loss(struct store *store, const struct loss *loss);
/* Before the binary is deleted. */
void store_note_lost_binary(struct store *store, int64_t binary_id, int64_t now_ns);
/* Of a binary some of whose counts go before they are evidence. It matters only if the program was watched. */
void store_note_lost_counts(struct store *store, int64_t binary_id, int64_t origin_id, int64_t now_ns);
/* Of the builds whose probes saw something that an earlier daemon could not store. */
void store_note_unstored(struct store *store, const struct unstored *unstored, int64_t origin_id, int64_t now_ns);

/* Adds a record with a WATCH_FORGOTTEN period for the latest loss of the binary's program, if there is one. */
void store_pool_losses(struct store *store, int64_t binary_id, const char *host, struct evidence_list *list);
