/* What is known about whether a binary's functions have run, by link-time address. */
#pragma once

#include "common/cursor.h"
#include "common/vec.h"

/* Bits of mark.kinds. The values are stored. */
enum {
	/* The code at the address ran. */
	MARK_SAMPLE = 0x01,
	MARK_BRANCH = 0x02,
	MARK_PROBE = 0x04,
	MARK_INSTRUMENTATION = 0x08,
	MARK_RAN = 0x0f,

	MARK_ARMED = 0x10,   /* an entry would have been noticed in each watched period from `first_ns` on */
	MARK_REFUSED = 0x20, /* the kernel would not probe it, or a profile names it ambiguously */
};

/* Belongs to the function that holds the address, so that it stays right when a binary gains symbols. */
struct mark {
	uint64_t vaddr;
	uint8_t kinds;
	int64_t first_ns, last_ns; /* wall time: when it was seen to run; or else when it was armed, and 0 */
	uint64_t samples;
};

DEFINE_VEC(marks, struct mark)

/* Running outranks being armed, which outranks a refusal. Of two times of arming, the first stands. */
void mark_merge(struct mark *sum, const struct mark *mark);
/* Sorts by address and merges the marks that share one. */
void marks_normalize(struct marks *marks);

/* `marks` is normalized. Times are kept to the millisecond, rounded down. */
void marks_encode(const struct marks *marks, struct bytes *out);
/* Appends. False if the bytes are no marks. */
bool marks_decode(struct cursor bytes, struct marks *marks);
