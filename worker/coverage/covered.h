/* The binaries that `coverage` and `deadcode` report on, and their verdicts. */
#pragma once

#include "analysis/coverage/coverage.h"
#include "store/counts/read.h"
#include "worker/query.h"

/*
 * Those that the selector names, with samples or without. Evidence is always that of all processes. With an empty
 * selector: the watched or instrumented binaries, of a path only its latest build; if there are none, the most sampled.
 * A process brings its own executable if that is watched.
 * The list is empty if the selector is, and the database has nothing.
 */
int covered_select(struct query *query, struct stored_binaries *ret, struct store_filter *ret_filter,
		   struct error *err);

struct covered {
	struct survey survey; /* the stored one, else from the file if it can be had, else from the layout */
	struct evidence_list evidence;
	struct coverage coverage;
	uint64_t text_bytes; /* all of the binary's code, in known functions or not */
};

uint64_t covered_text_bytes(const struct layout *layout);

int covered_load(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		 struct covered *ret, struct error *err);
/* The same without verdicts, which builds_follow() then gives. */
int covered_load_to_follow(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
			   struct covered *ret, struct error *err);
/* Without looking for the file. */
int covered_load_stored(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
			struct covered *ret, struct error *err);
/* Without the file and without verdicts. */
int covered_load_unjudged(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
			  struct covered *ret, struct error *err);
void covered_clear(struct covered *covered);
