/*
 * The running programs whose start was watched, as marks that outlast their parents, a lifting of the probes and a
 * restart of profd. A mark stands for one exec or dlopen in one boot, and so for all that was forked from it.
 */
#pragma once

#include "common/base/map.h"
#include "common/base/vec.h"

struct seen_starts {
	struct map marks;
	bool changed; /* since the owner of the set last cleared this */
};

DEFINE_VEC(start_marks, uint64_t)

void seen_starts_clear(struct seen_starts *starts);

/* `owner` follows the process, and may be NULL. `since_ns` is monotonic, or 0 for a start long ago. */
void seen_starts_add(struct seen_starts *starts, uint64_t mark, const void *owner, int64_t since_ns);
/* Whether the mark is there. If so, it is the owner's from now on, and survives its next sweep. */
bool seen_starts_claim(struct seen_starts *starts, uint64_t mark, const void *owner);
void seen_starts_remove(struct seen_starts *starts, uint64_t mark);
/* Drops the owner's marks that were neither added nor claimed since its last sweep. */
void seen_starts_sweep(struct seen_starts *starts, const void *owner);
/* Drops the owner's marks of starts at or after that time. */
void seen_starts_doubt(struct seen_starts *starts, const void *owner, int64_t since_ns);
/* Leaves the owner's marks for another to claim. They are kept for a day. */
void seen_starts_release(struct seen_starts *starts, const void *owner);

struct start_marks seen_starts_list(struct seen_starts *starts);
