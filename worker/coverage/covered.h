/* The binaries that `coverage` and `deadcode` report on, and their verdicts. */
#pragma once

#include "analysis/coverage/coverage.h"
#include "store/counts/read.h"
#include "worker/query.h"

/*
 * Those that the selector names, with samples or without. Evidence is always that of all processes. With an empty
 * selector: the watched or instrumented binaries, of a path only its latest build; if there are none, the most sampled.
 * A process brings its own executable if that is watched.
 * The list is empty if the selector is, and the database has nothing. It must be cleared in any case.
 */
int covered_select(struct query *query, struct stored_binaries *binaries, struct store_filter *filter,
		   struct error *err);
/* Of a watched service or container, leaves out the files that only happen to have a sample, such as the C library. */
void covered_drop_bystanders(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries);

struct covered {
	struct survey survey; /* the stored one, else from the file if it can be had, else from the layout */
	struct evidence_list evidence;
	struct coverage coverage;
	uint64_t text_bytes; /* all of the binary's code, in known functions or not */
};

uint64_t covered_text_bytes(const struct layout *layout);

enum load_flag {
	LOAD_FILE = 1 << 0,	/* look for the file if no survey is stored */
	LOAD_VERDICTS = 1 << 1, /* needless before builds_follow(), which gives its own */
	LOAD_ALL = LOAD_FILE | LOAD_VERDICTS,
	LOAD_NO_REFERENCES = 1 << 2, /* if the file has to be surveyed */
};

/* `covered` is zeroed, and must be cleared in any case. */
int covered_load(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		 unsigned flags, struct covered *covered, struct error *err);
void covered_clear(struct covered *covered);
