/*
 * An ignore file: globs for functions that a dead-code report is to leave out. docs/reference/deadcode.md has the
 * format. Plain names cost one look-up however many there are; each glob costs a search for its longest plain part.
 */
#pragma once

#include "common/base/vec.h"
#include "common/base/wire/json.h"

/* Which pairs of adjacent bytes a text has, hashed. It spares most searches for one text in another. */
struct byte_pairs {
	uint64_t bits[4];
};

struct ignore_pattern {
	struct byte_pairs pairs; /* of `literal` */
	char *text;		 /* inert, as in the file */
	char *glob, *literal;	 /* what fnmatch() gets, and a part that every match holds */
	const char *file;	 /* borrowed */
	size_t line;
	bool for_paths, used;
};

/* All zeroes is an empty one. */
struct ignore_list {
	VEC(struct ignore_pattern) patterns;
	VEC(size_t) globs; /* the patterns that need more than a look-up */
	json_t *positions; /* by text */
};

/* Adds the patterns of a file. */
int ignore_list_read(struct ignore_list *list, const char *path, struct error *err);
void ignore_list_clear(struct ignore_list *list);

/* Whether any pattern fits a function of a report. Notes all that do. */
bool ignore_list_matches(struct ignore_list *list, const json_t *function);
/* [{file, line, pattern}] of those that have matched nothing. */
json_t *ignore_list_unused(const struct ignore_list *list);
