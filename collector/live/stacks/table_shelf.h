/*
 * The unwind tables in memory, one for each version of a file. The collector orders a table when a walk first lacks
 * it, and another thread has it made. A lookup is O(1) and takes no lock.
 */
#pragma once

#include "common/base/vec.h"
#include "common/model/unwind_table.h"
#include "common/model/window/process.h"

struct table_order {
	/* References. The process is one that runs the image, and `executable` may be NULL. */
	struct image *image, *executable;
	struct process *process;
	struct place place;

	/* The answer. */
	struct bytes bytes; /* empty if there is no table */
	bool try_others;    /* there is none through this process, but there may be through another */
};

struct table_shelf;

struct table_shelf *table_shelf_new(size_t max_bytes);
void table_shelf_free(struct table_shelf *shelf);

enum table_state {
	TABLE_READY,
	TABLE_MISSING, /* it can be ordered */
	TABLE_COMING,
	TABLE_NONE,
};

/* Collector thread. The table is borrowed until the next table_shelf_restock(). */
enum table_state table_shelf_find(struct table_shelf *shelf, const struct image *image, int32_t pid,
				  const struct unwind_table **ret);
/* For a table that is missing. */
void table_shelf_order(struct table_shelf *shelf, struct image *image, struct process *process,
		       const struct place *place);
/* Takes in what has been made, and drops what is long unused. */
void table_shelf_restock(struct table_shelf *shelf, int64_t now_ns);

/* The thread that has tables made. It takes the oldest order or NULL, fills in the answer and hands it back. */
struct table_order *table_shelf_take_order(struct table_shelf *shelf);
void table_shelf_answer(struct table_shelf *shelf, struct table_order *order);

/* Any thread. */
bool table_shelf_has_orders(struct table_shelf *shelf);
size_t table_shelf_bytes(const struct table_shelf *shelf);
