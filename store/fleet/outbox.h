/* What a database has to offer to ClickHouse: items, each of which becomes a row there and has a receipt. */
#pragma once

#include "common/fleet/tables.h"
#include "store/counts/read.h"
#include "store/evidence/records.h"

/* The server's `origin` for the partition u of the origin o. It names the line, or lines would replace each other. */
#define OUTBOX_LINE "iif(u.line, printf('%s-%016x', o.uuid, u.line), o.uuid)"

struct outbox_item {
	int64_t binary_id;
	enum fleet_table_id table; /* never FLEET_RUNS: such a row goes with the row of evidence that has its hits */
	int64_t id;		   /* tells it from the binary's other items of that table */
	const char *origin, *name; /* its key among the receipts. The origin is "" for what all hosts share */
	uint64_t version;
	uint64_t day;		 /* of counts; else 0 */
	struct evidence_key key; /* of evidence */
};

DEFINE_ROWS(outbox_items, struct outbox_item)

/* The lowest id of a binary that is above this one, or 0. */
int64_t store_next_binary(struct store *store, int64_t after_id);
/*
 * The items of the filter's binary, by table and id; none if it has neither counts nor evidence. Only the filter's
 * host and start apply, and the start only to counts. The versions of evidence cover samples that are not in it yet.
 */
void store_list_outbox(struct store *store, const struct store_filter *filter, struct outbox_items *ret);

/* Rows on their way to each table. */
struct outbox_rows {
	struct bytes tables[FLEET_PUSHED_TABLES];
	uint64_t counts[FLEET_PUSHED_TABLES];
};

/* Appends the item's rows and its receipt. `updated` is NULL, or the marks of samples that stand in for the stored
 * ones. */
void store_pack_item(struct store *store, const struct outbox_item *item, const struct marks *updated,
		     struct outbox_rows *rows);
