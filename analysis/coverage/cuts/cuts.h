/*
 * Groups a program's dead functions by the sites that keep them in its source. Time and memory are linear in the
 * references, times at most CUT_ENTRIES_MAX. docs/reference/cuts.md has the rules.
 */
#pragma once

#include "analysis/coverage/cuts/site.h"

/* Code that can be reached through more dead functions than this is in no cut. */
#define CUT_ENTRIES_MAX 64

struct cut {
	char id[13]; /* from the names of the functions that its sites name */
	enum cut_kind kind;
	uint64_t bytes, lines;
	bool ends_in_error;
	struct cut_sites sites;
	struct positions functions;    /* of verdicts, the largest first */
	struct positions holders;      /* in the survey's references: the tables and inlined functions that go too */
	struct positions files;	       /* strings: those that are left without a function */
	VEC(const struct cut *) needs; /* those whose sites are all among its own */
};

struct cuts {
	VEC_FIELDS(struct cut *); /* by rank; no function is in two */
	const struct cut **of;	  /* by verdict, or NULL */
	uint64_t bytes;
};

/* `roles` has an enum cut_role for each verdict. A survey without references has no cuts. */
void cuts_find(const struct coverage *coverage, const uint8_t *roles, struct cuts *ret);
void cuts_clear(struct cuts *cuts);

/* Fills ret[i] with a shortest chain to verdicts[i] from what stays, the outermost first. It may be empty. */
void cuts_why(const struct coverage *coverage, const uint8_t *roles, const struct positions *verdicts,
	      struct cut_sites *ret);

/* A table or vtable that holds the function, or NULL. Its texts are in the survey's strings. O(log n). */
const struct holder *cuts_table_of(const struct coverage *coverage, const struct verdict *verdict);
