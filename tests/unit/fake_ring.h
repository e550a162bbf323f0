/* A ring in ordinary memory, written as the kernel writes one. */
#pragma once

#include "collector/live/sampler/ring.h"

static inline struct ring fake_ring_new(const struct perf_event_attr *attr, size_t size)
{
	return (struct ring){
		.control = xcalloc(1, sizeof(struct perf_event_mmap_page)),
		.data = xcalloc(1, size),
		.size = size,
		.attr = attr,
	};
}

static inline void fake_ring_clear(struct ring *ring)
{
	free(ring->control);
	free((void *)ring->data);
}

/* False if it does not fit. */
static inline bool fake_ring_write(struct ring *ring, const void *record, size_t size)
{
	uint64_t head = ring->control->data_head;
	size_t at = head & (ring->size - 1), before_end = MIN(size, ring->size - at);

	if (head + size - ring->control->data_tail >= ring->size)
		return false;
	memcpy((uint8_t *)ring->data + at, record, before_end);
	memcpy((uint8_t *)ring->data, (const uint8_t *)record + before_end, size - before_end);
	__atomic_store_n(&ring->control->data_head, head + size, __ATOMIC_RELEASE);
	return true;
}
