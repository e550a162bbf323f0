/* What is known about whether a binary's functions have run, by link-time address. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

/* Bits of mark.kinds. The values are stored. */
enum {
	/* The code at the address ran. */
	MARK_SAMPLE = 0x01,
	MARK_BRANCH = 0x02,
	MARK_PROBE = 0x04,
	MARK_INSTRUMENTATION = 0x08,
	MARK_RAN = 0x0f,

	/* When a function's entry ran. These come only with MARK_PROBE. */
	MARK_LATER = 0x10,    /* outside every start-up */
	MARK_AT_EXIT = 0x20,  /* and shortly before a process ended */
	MARK_START_UP = 0x80, /* in a start-up, and the probe that it got afterwards stayed unhit for a time */
	MARK_RUN_BITS = MARK_RAN | MARK_LATER | MARK_AT_EXIT | MARK_START_UP,

	/* A process ran without the probe at the address, so the code there may have run unseen. */
	MARK_LOST = 0x40,
};

/* Belongs to the function that holds the address, so that it stays right when a binary gains symbols. */
struct mark {
	uint64_t vaddr;
	uint8_t kinds;
	int64_t first_ns, last_ns; /* wall time: when it was first and last seen to run, or to be lost */
	uint64_t samples;
};

DEFINE_VEC(marks, struct mark)

/* Having run outranks a lost probe. Samples add up. */
void mark_merge(struct mark *sum, const struct mark *mark);
/* Sorts by address and merges the marks that share one. */
void marks_normalize(struct marks *marks);
/* Adds another account of the same events, so the higher count of samples stands. Both are normalized. O(n). */
void marks_unite(struct marks *marks, const struct marks *more);

/* `marks` is normalized. Times are kept to the millisecond, rounded down. */
void marks_encode(const struct marks *marks, struct bytes *out);
/* Appends. False if the bytes are no normalized marks. */
bool marks_decode(struct cursor bytes, struct marks *marks);
