/*
 * The parts of a rolled-up window in which a chunk had counts, so that the seconds behind a report survive roll-ups.
 * They are milliseconds of the window's sampled time, which leaves its gaps out. Stored as pairs in ULEB128: the
 * distance from the end of the span before, and the length.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

struct span {
	uint64_t start_ms, end_ms;
};

DEFINE_VEC(spans, struct span)

/* Appends stored spans, moved later by `shift_ms`. Damage ends the list. */
void spans_add(struct spans *spans, struct cursor stored, uint64_t shift_ms);
/* Sorts them and joins those that touch. Returns their total length. */
uint64_t spans_unite(struct spans *spans);
/* They must be united. */
void spans_encode(const struct spans *spans, struct bytes *out);
