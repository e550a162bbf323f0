#include "collector/live/sampler/ring.h"

/* Apart from call stacks, the longest record we ask for is a mapping with a path of PATH_MAX. */
#define LONGEST_RECORD 4352
/* Most of the room of a call stack is never written or read. */
#define PREFETCH_BYTES 2048

/* Records are whole words, so a word never straddles the end. */
static const void *ring_at(const struct ring *ring, uint64_t position)
{
	return ring->data + (position & (ring->size - 1));
}

/* Finds the size and time of the next record. False if none is due. */
static bool ring_peek(struct ring *ring, uint64_t horizon_ns)
{
	struct perf_event_header header;

	if (ring->tail == ring->head)
		return false;
	memcpy(&header, ring_at(ring, ring->tail), sizeof(header));
	if (header.size < sizeof(header) || header.size % 8 || header.size > ring->head - ring->tail) {
		ring->tail = ring->head;
		ring->garbled = true;
		return false;
	}

	size_t time_offset = perf_record_time_offset(ring->attr, &header);
	ring->next_size = header.size;
	ring->next_time_ns = 0;
	if (time_offset)
		memcpy(&ring->next_time_ns, ring_at(ring, ring->tail + time_offset), sizeof(uint64_t));
	return ring->next_time_ns <= horizon_ns;
}

static const void *ring_take(struct ring *ring, uint8_t *joined)
{
	const uint8_t *start = ring_at(ring, ring->tail);
	size_t before_end = (size_t)(ring->data + ring->size - start);

	ring->tail += ring->next_size;
	if (ring->next_size <= before_end)
		return start;
	memcpy(mempcpy(joined, start, before_end), ring->data, ring->next_size - before_end);
	return joined;
}

static void sift_down(struct ring **heap, size_t count, size_t at)
{
	struct ring *moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1]->next_time_ns < heap[child]->next_time_ns;
		if (moved->next_time_ns <= heap[child]->next_time_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

/* Other CPUs wrote the rings, so no record is in our cache. This takes in the header after it too. */
static void ring_prefetch(const struct ring *ring)
{
	const size_t line_bytes = 64;

	for (size_t at = line_bytes; at < MIN(ring->next_size, PREFETCH_BYTES) + line_bytes; at += line_bytes)
		__builtin_prefetch(ring_at(ring, ring->tail + at));
}

static void ring_release(struct ring *ring, ring_deliver_fn *deliver, void *context)
{
	/* The kernel went on writing while we read, so only now do we know how full it got. */
	uint64_t used = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->control->data_tail;

	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
	if (ring->garbled || used + MIN(LONGEST_RECORD, ring->size / 4) > ring->size)
		deliver(context, ring, &(struct perf_record){ .type = RECORD_GAP });
	ring->garbled = false;
}

void ring_reader_drain(struct ring_reader *reader, struct ring *rings, size_t count, uint64_t horizon_ns,
		       ring_deliver_fn *deliver, void *context)
{
	vec_reserve(&reader->heap, count);

	struct ring **heap = reader->heap.items;
	size_t due = 0;

	for (struct ring *ring = rings; ring < rings + count; ring++) {
		ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
		if (ring_peek(ring, horizon_ns))
			heap[due++] = ring;
		else if (ring->tail != ring->control->data_tail)
			ring_release(ring, deliver, context);
	}
	for (size_t at = due / 2; at-- > 0;)
		sift_down(heap, due, at);

	while (due) {
		struct ring *ring = heap[0];
		struct perf_record record;

		/* The earlier of these two is most likely next. */
		if (due > 2)
			ring_prefetch(heap[1 + (heap[2]->next_time_ns < heap[1]->next_time_ns)]);
		if (perf_record_decode(ring->attr, ring_take(ring, reader->joined), ring->next_size, &record))
			deliver(context, ring, &record);
		if (!ring_peek(ring, horizon_ns)) {
			ring_release(ring, deliver, context);
			heap[0] = heap[--due];
		}
		sift_down(heap, due, 0);
	}
}

void ring_reader_clear(struct ring_reader *reader)
{
	vec_clear(&reader->heap);
}
