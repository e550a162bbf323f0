/* Libraries that are mapped straight from a zip archive. Their counts come as offsets in the archive. */
#pragma once

#include "common/model/window/window.h"

#define MAX_MEMBERS 4096
/* A member is copied to memory to be read. */
#define MAX_MEMBER_BYTES (512 * MIB)

struct member {
	uint64_t start, size;
	char *name; /* raw */
};

/* Sorted and never overlapping. */
struct members {
	VEC_FIELDS(struct member);
};

void members_clear(struct members *members);

/*
 * Moves the counts and frames that lie in members to new series at the end of the closed window, as offsets in the
 * member. Their images have the path ARCHIVE!/MEMBER, and the member's position in `member`.
 */
void window_split_members(struct window *window, struct series *archive, const struct members *members);
