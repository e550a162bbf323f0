/*
 * A record's marks in three parts: what ran, a roster of the addresses that are watched or refused, and the times at
 * which they were armed. All hosts that watch a build have the same roster, so a fleet stores and judges it once.
 *
 * A roster is marks whose `first_ns` is a position in the times, counted in milliseconds. It also lists what ran, as
 * armed from the first time, so it means something only together with the marks of what ran.
 */
#pragma once

#include "common/marks.h"

DEFINE_VEC(arming_times, int64_t)

/* `all` is normalized, and the outputs are empty. The roster stays so if nothing is armed or refused. */
void roster_split(const struct marks *all, struct marks *ran, struct marks *roster, struct arming_times *times);
/* The reverse: adds a roster to the marks of what ran. */
void roster_join(const struct marks *roster, const struct arming_times *times, struct marks *marks);

static inline size_t roster_position(const struct mark *mark)
{
	return (size_t)(mark->first_ns / NS_PER_MS);
}

void arming_times_encode(const struct arming_times *times, struct bytes *out);
/* Appends. False if the bytes are no rising times. */
bool arming_times_decode(struct cursor bytes, struct arming_times *times);
