/*
 * An ignore file: globs for functions that a dead-code report is to leave out. docs/reference/deadcode.md has the
 * format. Plain names cost one look-up however many there are; each glob costs a search for its longest plain part.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/map.h"
#include "common/base/vec.h"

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
	VEC(struct ignore_pattern *) patterns;
	VEC(struct ignore_pattern *) globs; /* those that need more than a look-up */
	VEC(struct ignore_pattern *) cuts;  /* names that a report has cut at one end */
	struct map by_text;
};

/* Adds the patterns in the text of a file, and overwrites that text. */
int ignore_list_parse(struct ignore_list *list, char *text, const char *path, struct error *err);
void ignore_list_clear(struct ignore_list *list);

/* Whether any pattern fits one of a function's names, or its file. Marks all that do as used. */
bool ignore_list_matches(struct ignore_list *list, const struct strings *names, const char *file);
