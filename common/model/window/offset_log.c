#include "common/model/window/offset_log.h"

#include "common/base/radix_sort.h"

#define MIN_BATCH 8192
#define MAX_SAMPLES (UINT32_MAX / 2)

static inline uint64_t offset_key(const void *item)
{
	return *(const uint32_t *)item;
}

/* These two choose by arithmetic, since no predictor can foresee the branches. */
static size_t sum_runs(const uint32_t *sorted, size_t count, struct offset_sum *runs)
{
	size_t last = 0;
	uint32_t length = 0;

	for (size_t i = 0; i < count; i++) {
		bool begins = i && sorted[i] != sorted[i - 1];

		last += begins;
		length = (length & (begins - 1U)) + 1;
		runs[last] = (struct offset_sum){ sorted[i], length };
	}
	return last + 1;
}

/* From the back, into the room after the old sums. Returns where the merged ones begin. */
static struct offset_sum *merge_runs(struct offset_sum *sums, size_t old, const struct offset_sum *runs, size_t count)
{
	struct offset_sum *out = sums + old + count;

	while (old && count) {
		const struct offset_sum a = sums[old - 1], b = runs[count - 1];
		const uint32_t takes_a = a.low >= b.low, takes_b = b.low >= a.low;

		*--out = (struct offset_sum){ MAX(a.low, b.low), (a.count & -takes_a) + (b.count & -takes_b) };
		old -= takes_a;
		count -= takes_b;
	}
	out -= old + count;
	return memmove(out, old ? sums : runs, (old + count) * sizeof(*out));
}

void offset_log_settle(struct offset_log *log)
{
	const size_t count = log->fresh.count;

	if (!count)
		return;

	CLEANUP(freep) void *scratch = xreallocarray(NULL, count, sizeof(struct offset_sum));
	struct offset_sum *runs = scratch;

	radix_sort(log->fresh.items, scratch, count, sizeof(uint32_t), offset_key);

	const size_t run_count = sum_runs(log->fresh.items, count, runs), room = log->sums.count + run_count;
	if (room > log->sums.capacity) {
		log->sums.items = xreallocarray(log->sums.items, room, sizeof(*runs));
		log->sums.capacity = room;
	}

	const struct offset_sum *merged = merge_runs(log->sums.items, log->sums.count, runs, run_count);
	log->sums.count = (size_t)(log->sums.items + room - merged);
	memmove(log->sums.items, merged, log->sums.count * sizeof(*merged));
	log->summed += (uint32_t)count;
	log->fresh.count = 0;
}

void offset_log_make_room(struct offset_log *log, uint64_t offset)
{
	if (!log->fresh.capacity)
		log->high = (uint32_t)(offset >> 32);
	if (offset >> 32 != log->high || log->fresh.count < log->fresh.capacity ||
	    log->summed + 2 * log->fresh.count > MAX_SAMPLES)
		return;
	/* Settling goes through all the sums, so a batch must be worth that. */
	if (log->fresh.count >= MAX(MIN_BATCH, 2 * log->sums.count))
		offset_log_settle(log);
	else
		vec_reserve(&log->fresh, 1);
}

size_t offset_log_bytes(const struct offset_log *log)
{
	return log->fresh.capacity * sizeof(*log->fresh.items) + log->sums.capacity * sizeof(*log->sums.items);
}

void offset_log_clear(struct offset_log *log)
{
	vec_clear(&log->fresh);
	vec_clear(&log->sums);
	*log = (struct offset_log){ 0 };
}
