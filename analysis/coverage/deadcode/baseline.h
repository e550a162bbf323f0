/*
 * What has changed since an earlier report. A report holds only some functions of its build, and not whether they are
 * static, so function_match.h cannot be used. They are matched by source name and file, in O(n).
 */
#pragma once

#include "analysis/coverage/deadcode/deadcode.h"

struct earlier_binary {
	char *path; /* inert */
	VEC(struct earlier_function) dead;
	VEC(struct earlier_region) regions;
	char *build_id, *status; /* NULL if the baseline does not say */
	bool paired;		 /* with a binary of today's report */
};

/* All zeroes is an empty one. */
struct baseline {
	VEC(struct earlier_binary) binaries;
	struct strings texts; /* blocks of the texts that the functions point to */
	size_t room;	      /* at the start of the last block */
	bool was_insufficient;
	struct map files; /* those of the texts that are paths, by their hash */
};

/* Adds a function to the last binary, with inert copies of its texts. */
void baseline_add(struct baseline *baseline, struct earlier_function function);
/* Adds a region to the last binary. The same goes for its texts. */
void baseline_add_region(struct baseline *baseline, struct earlier_region region);
void baseline_clear(struct baseline *baseline);

/* Gives each report its changes, which point into the baseline, and marks its new functions. */
void baseline_compare(struct baseline *baseline, struct deadcode_report *const *reports, size_t count);
