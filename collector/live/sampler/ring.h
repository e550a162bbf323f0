/*
 * Reads perf ring buffers in place, merged by time. Collector thread only.
 * A pass costs O(log rings) per record, with no system call and no allocation.
 */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "common/base/vec.h"

struct ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;			    /* of the data: a power of two */
	const struct perf_event_attr *attr; /* the layout of its records */

	bool garbled;
	uint64_t head, tail, next_time_ns;
	uint16_t next_size;
};

struct ring_reader {
	VEC(struct ring *) heap;
	uint8_t joined[UINT16_MAX + 1]; /* a record that wraps around the end of its ring */
};

typedef void ring_deliver_fn(void *context, const struct ring *ring, const struct perf_record *record);

/*
 * Delivers the records up to `horizon_ns`, oldest first, and gives their space back to the kernel.
 * A RECORD_GAP follows the last record of a ring that was full: the kernel says so only once it writes again.
 * Read the horizon from the clock before the call: whatever explains a record that old is then in some ring already.
 */
void ring_reader_drain(struct ring_reader *reader, struct ring *rings, size_t count, uint64_t horizon_ns,
		       ring_deliver_fn *deliver, void *context);
void ring_reader_clear(struct ring_reader *reader);
