/*
 * What a database has to offer to ClickHouse: items, each of which becomes one row there. The rows are in RowBinary,
 * with the columns of client/fleet/tables.c.
 */
#pragma once

#include "store/counts/read.h"
#include "store/evidence/records.h"

/* In the order in which they must arrive: none needs a later one. */
enum outbox_table {
	OUTBOX_BINARIES,
	OUTBOX_PATHS,
	OUTBOX_SURVEYS,
	OUTBOX_SITES,
	OUTBOX_ROSTERS,
	OUTBOX_LOSSES,
	OUTBOX_EVIDENCE,
	OUTBOX_RUNS, /* has no items: each row goes with the row of evidence that has its hits */
	OUTBOX_WITHDRAWALS,
	OUTBOX_COUNTS,
	OUTBOX_TABLES,
};

/* SQL for the `origin` of the partition u of the origin o. Each line is one, so that no line's rows replace another's.
 */
#define OUTBOX_LINE "iif(u.line, printf('%s-%016x', o.uuid, u.line), o.uuid)"

struct outbox_item {
	int64_t binary_id;
	enum outbox_table table;
	int64_t id;	     /* tells it from the binary's other items of that table */
	char *origin, *name; /* its key among the receipts. The origin is "" for what all hosts share */
	uint64_t version;
	uint16_t day;		 /* of counts; else 0 */
	struct evidence_key key; /* of evidence */
};

struct outbox_items {
	VEC_FIELDS(struct outbox_item);
};

void outbox_items_clear(struct outbox_items *items);

/* The lowest id of a binary that is above this one, or 0. */
int64_t store_next_binary(struct store *store, int64_t after_id);
/*
 * The items of the filter's binary, by table and id; none if it has neither counts nor evidence. Only the filter's
 * host and start apply, and the start only to counts. The versions of evidence cover samples that are not in it yet.
 */
void store_list_outbox(struct store *store, const struct store_filter *filter, struct outbox_items *ret);

/* Rows on their way to each table. */
struct outbox_rows {
	struct bytes tables[OUTBOX_TABLES];
	uint64_t counts[OUTBOX_TABLES];
};

/* Appends the item's rows. `updated` is NULL, or the marks of samples that stand in for the stored ones. */
void store_pack_item(struct store *store, const struct outbox_item *item, const struct marks *updated,
		     struct outbox_rows *rows);

/* For this folder only: outbox_evidence.c. */
void outbox_list_evidence(struct store *store, const struct store_filter *filter, struct outbox_items *items);
void outbox_pack_evidence(struct store *store, const struct outbox_item *item, const struct marks *updated,
			  struct outbox_rows *rows);
