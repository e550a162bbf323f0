/* Ranks the dead functions of a report by directory and file, or else by namespace. O(n log n). */
#pragma once

#include "analysis/coverage/deadcode/deadcode.h"

/* A directory or a namespace, or a file in one. A namespace has one file, whose name is empty. */
struct group {
	char *name; /* inert */
	bool is_namespace;
	struct code_size size;
	uint32_t first;		   /* the position in the list of its largest function */
	VEC(struct group *) parts; /* the largest first */
	VEC(uint32_t) members;	   /* of a file: rising positions in the list */
};

/* The root, whose parts are the directories and namespaces. `dead` is LIST_DEAD, or a part of it. */
struct group deadcode_groups(const struct deadcode_report *report, const struct findings *dead);
void group_clear(struct group *group);
