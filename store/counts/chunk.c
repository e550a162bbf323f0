#include "store/counts/chunk.h"

/* Mean periods this close count as one. Rounding alone must not make a chunk keep weights. */
#define PERIOD_TOLERANCE 1e-6
/* Bounds the number of parts, at some 700 for each doubling of the period. */
#define ALIKE_RATIO 1.001

static bool periods_differ(double a, double b)
{
	return MAX(a, b) > MIN(a, b) * (1 + PERIOD_TOLERANCE);
}

static inline void append_entry(enum count_kind kind, const struct count *entry, bool with_weight, uint64_t *previous,
				struct bytes *out)
{
	uint64_t distance = entry->to - entry->from;

	bytes_append_uleb(out, entry->from - *previous);
	if (count_kind_has_pairs(kind))
		bytes_append_uleb(out, distance << 1 ^ -(distance >> 63));
	if (with_weight) {
		bytes_append_uleb(out, 0);
		bytes_append_uleb(out, MAX(chunk_round_period(entry->weight), 1));
	}
	bytes_append_uleb(out, entry->count);
	if (kind == COUNT_BRANCH)
		bytes_append_uleb(out, entry->mispredicts);
	*previous = entry->from;
}

static bool have_many_periods(const struct counts *counts)
{
	const double first = counts->count ? count_mean_period(counts->items) : 0;

	vec_each(entry, counts)
		if (periods_differ(entry->weight, first * (double)entry->count))
			return true;
	return false;
}

void chunk_encode(enum count_kind kind, const struct counts *counts, struct bytes *out)
{
	const bool with_weights = have_many_periods(counts);
	uint64_t previous = 0;

	vec_each(entry, counts)
		append_entry(kind, entry, with_weights, &previous, out);
}

static inline void append_last(struct chunk_encoder *encoder)
{
	if (encoder->last.count)
		append_entry(encoder->kind, &encoder->last, false, &encoder->previous, encoder->out);
	encoder->total = count_add(encoder->total, encoder->last.count);
}

uint64_t chunk_encoder_finish(struct chunk_encoder *encoder)
{
	append_last(encoder);
	return encoder->total;
}

void chunk_encoder_add(void *context, const struct count *count)
{
	struct chunk_encoder *encoder = context;

	if (count->from == encoder->last.from && count->to == encoder->last.to) {
		count_merge(&encoder->last, count);
		return;
	}
	append_last(encoder);
	encoder->last = (struct count){ count->from, count->to, count->count, count->mispredicts };
}

static int compare_periods(const void *left, const void *right)
{
	return COMPARE(count_mean_period(left), count_mean_period(right));
}

struct counts chunk_take_alike(struct counts *counts, size_t *next)
{
	struct counts alike = { 0 };

	if (!*next && have_many_periods(counts))
		vec_sort(counts, compare_periods);

	const double limit = count_mean_period(&counts->items[*next]) * ALIKE_RATIO;
	do
		vec_push(&alike, counts->items[(*next)++]);
	while (*next < counts->count && count_mean_period(&counts->items[*next]) <= limit);
	counts_normalize(&alike);
	return alike;
}

/* Inlined into the loops over whole chunks, so that the cursor and the entry stay in registers. */
__attribute__((always_inline)) static inline bool take_entry(enum count_kind kind, struct cursor *chunk,
							     struct count *entry)
{
	if (!chunk->left || chunk->bad)
		return false;
	entry->from += cursor_uleb(chunk);
	if (count_kind_has_pairs(kind)) {
		uint64_t zigzag = cursor_uleb(chunk);

		entry->to = entry->from + (zigzag >> 1 ^ -(zigzag & 1));
	}
	entry->count = chunk_take_count(chunk, &entry->weight);
	if (kind == COUNT_BRANCH)
		entry->mispredicts = cursor_uleb(chunk);
	chunk->bad |= entry->mispredicts > COUNT_MAX;
	return !chunk->bad;
}

bool chunk_next(enum count_kind kind, struct cursor *chunk, struct count *entry)
{
	return take_entry(kind, chunk, entry);
}

uint64_t chunk_total(enum count_kind kind, struct cursor chunk)
{
	uint64_t total = 0;

	for (struct count entry = { 0 }; take_entry(kind, &chunk, &entry);)
		total = count_add(total, entry.count);
	return chunk.bad ? 0 : total;
}

static inline void weigh(struct count *entry, double mean_period)
{
	if (entry->weight <= 0)
		entry->weight = (double)entry->count * mean_period;
}

bool chunk_unpack(enum count_kind kind, struct cursor chunk, double mean_period, struct counts *out)
{
	for (struct count entry = { 0 }; take_entry(kind, &chunk, &entry);) {
		weigh(&entry, mean_period);
		vec_push(out, entry);
	}
	return !chunk.bad;
}

bool chunk_next_weighted(enum count_kind kind, struct cursor *chunk, double mean_period, struct count *entry)
{
	if (!chunk_next(kind, chunk, entry))
		return false;
	weigh(entry, mean_period);
	return true;
}

bool chunk_add_to(enum count_kind kind, struct cursor chunk, double mean_period, struct count_table *table)
{
	struct count batch[32], entry = { 0 };

	/* A fleet's table is far larger than the CPU's cache, so a batch of lookups waits for memory together. */
	for (size_t count = ARRAY_SIZE(batch); count == ARRAY_SIZE(batch);) {
		for (count = 0; count < ARRAY_SIZE(batch) && chunk_next_weighted(kind, &chunk, mean_period, &entry);
		     count++) {
			batch[count] = entry;
			if (table->entries.count)
				count_table_prefetch(table, count_hash(entry.from, entry.to));
		}
		for (size_t i = 0; i < count && table->entries.count; i++)
			count_table_guess(table, count_hash(batch[i].from, batch[i].to));
		for (size_t i = 0; i < count; i++)
			count_table_add(table, &batch[i]);
	}
	return !chunk.bad;
}

static bool has_weights(enum count_kind kind, struct cursor chunk)
{
	struct count first = { 0 };

	return chunk_next(kind, &chunk, &first) && first.weight > 0;
}

bool chunk_merge(enum count_kind kind, struct cursor left, double left_period, struct cursor right, double right_period,
		 struct bytes *out)
{
	const bool with_weights =
		periods_differ(left_period, right_period) || has_weights(kind, left) || has_weights(kind, right);
	struct count a = { 0 }, b = { 0 };
	bool has_a = chunk_next_weighted(kind, &left, left_period, &a);
	bool has_b = chunk_next_weighted(kind, &right, right_period, &b);
	uint64_t previous = 0;

	while (has_a || has_b) {
		int order = has_a != has_b     ? has_b - has_a
			    : a.from != b.from ? COMPARE(a.from, b.from)
					       : COMPARE(a.to, b.to);
		struct count sum = order <= 0 ? a : b;

		if (order == 0)
			count_merge(&sum, &b);
		append_entry(kind, &sum, with_weights, &previous, out);
		if (order <= 0)
			has_a = chunk_next_weighted(kind, &left, left_period, &a);
		if (order >= 0)
			has_b = chunk_next_weighted(kind, &right, right_period, &b);
	}
	return !left.bad && !right.bad;
}
