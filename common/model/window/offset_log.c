#include "common/model/window/offset_log.h"

#define MIN_BATCH 8192
#define MAX_SAMPLES (UINT32_MAX / 2)
#define DIGIT_BITS 11
#define DIGITS 3
#define DIGIT(value, place) ((value) >> (DIGIT_BITS * (place)) & ((1 << DIGIT_BITS) - 1))

static void insertion_sort(uint32_t *items, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		uint32_t moved = items[i];
		size_t at = i;

		for (; at && items[at - 1] > moved; at--)
			items[at] = items[at - 1];
		items[at] = moved;
	}
}

/* Returns the array that ends up with the sorted values. */
static const uint32_t *radix_sort(uint32_t *items, uint32_t *spare, size_t count)
{
	uint32_t starts[DIGITS][1 << DIGIT_BITS] = { 0 };

	for (size_t i = 0; i < count; i++)
		for (int place = 0; place < DIGITS; place++)
			starts[place][DIGIT(items[i], place)]++;
	for (int place = 0; place < DIGITS; place++) {
		uint32_t *next = starts[place], *sorted = spare;

		if (next[DIGIT(items[0], place)] == count)
			continue;
		for (uint32_t digit = 0, start = 0; digit < 1 << DIGIT_BITS; digit++) {
			uint32_t length = next[digit];

			next[digit] = start;
			start += length;
		}
		for (size_t i = 0; i < count; i++)
			sorted[next[DIGIT(items[i], place)]++] = items[i];
		spare = items;
		items = sorted;
	}
	return items;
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
	const uint32_t *sorted = log->fresh.items;

	if (!count)
		return;

	CLEANUP(freep) void *scratch = xreallocarray(NULL, count, sizeof(struct offset_sum));
	struct offset_sum *runs = scratch;

	if (count < 64)
		insertion_sort(log->fresh.items, count);
	else if ((sorted = radix_sort(log->fresh.items, scratch, count)) != log->fresh.items)
		sorted = memcpy(log->fresh.items, sorted, count * sizeof(*sorted));

	const size_t run_count = sum_runs(sorted, count, runs), room = log->sums.count + run_count;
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
