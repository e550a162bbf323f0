#include "analysis/heat/heatmap.h"

#include "common/base/text/quantity.h"

static void add_span(struct heat *heat, const struct count *entry, uint64_t to)
{
	if (to < entry->from || to - entry->from > HEATMAP_MAX_RANGE_BYTES) {
		heat->invalid = count_add(heat->invalid, entry->count);
		return;
	}

	struct count span = {
		.from = MAX(entry->from, heat->window.first),
		.to = MIN(to, heat->window.last),
		.count = entry->count,
		.weight = entry->weight,
	};

	if (span.from > span.to) {
		heat->left_out = count_add(heat->left_out, span.count);
		heat->left_out_weight += span.weight;
		return;
	}
	heat->weight += span.weight;
	heat->longest = MAX(heat->longest, span.to - span.from);
	vec_push(&heat->spans, span);
}

static void merge_branch_counts(struct heat *heat, const struct counts *ranges, const struct counts *ends)
{
	size_t next = 0;

	vec_reserve(&heat->spans, ranges->count + ends->count);
	vec_each(end, ends) {
		for (; next < ranges->count && ranges->items[next].from < end->from; next++)
			add_span(heat, &ranges->items[next], ranges->items[next].to);
		add_span(heat, end, end->from);
	}
	for (; next < ranges->count; next++)
		add_span(heat, &ranges->items[next], ranges->items[next].to);
}

static void borrow_samples(struct heat *heat, const struct counts *samples)
{
	double weight = 0;

	vec_each(sample, samples) {
		if (sample->from >= heat->window.first && sample->from <= heat->window.last) {
			weight += sample->weight;
		} else {
			heat->left_out = count_add(heat->left_out, sample->count);
			heat->left_out_weight += sample->weight;
		}
	}
	heat->weight = weight;
	heat->spans = counts_in_interval(samples, heat->window);
}

void heat_collect(const struct profile *profile, struct address_interval window, struct heat *ret)
{
	*ret = (struct heat){ .branches = profile->kinds[COUNT_RANGE].count > 0, .window = window };
	if (ret->branches)
		merge_branch_counts(ret, &profile->kinds[COUNT_RANGE], &profile->kinds[COUNT_STACK_END]);
	else
		borrow_samples(ret, &profile->kinds[COUNT_IP]);
}

void heat_clear(struct heat *heat)
{
	if (heat->branches)
		counts_clear(&heat->spans);
}

struct counts counts_in_interval(const struct counts *counts, struct address_interval window)
{
	size_t begin = window.first ? vec_upper_bound(counts, from, window.first - 1) : 0;
	size_t end = vec_upper_bound(counts, from, window.last);

	return begin < end ? (struct counts){ .items = counts->items + begin, .count = end - begin }
			   : (struct counts){ 0 };
}

/* Block sizes are nearly always powers of two, and dividing would be the slowest step for each span. */
static inline uint64_t block_of(uint64_t address, uint64_t block_size)
{
	return block_size & (block_size - 1) ? address / block_size : address >> __builtin_ctzll(block_size);
}

/* Adds to the bucket at `position`, which is either there or the next to come. */
static inline void add_to_bucket(struct heatmap *map, size_t position, struct bucket part)
{
	if (position == map->buckets.count)
		vec_push(&map->buckets, (struct bucket){ .index = part.index });

	struct bucket *bucket = &map->buckets.items[position];

	bucket->count = count_add(bucket->count, part.count);
	bucket->weight += part.weight;
	map->count = count_add(map->count, part.count);
	map->weight += part.weight;
}

/* Spans come in order of their start, so the buckets from any later start to the last one have no holes. */
static size_t position_of(const struct heatmap *map, uint64_t index)
{
	if (!map->buckets.count || vec_last(&map->buckets)->index < index)
		return map->buckets.count;
	return map->buckets.count - 1 - (vec_last(&map->buckets)->index - index);
}

int heatmap_build(const struct heat *heat, uint64_t block_size, struct heatmap *ret, struct error *err)
{
	struct heatmap map = { .block_size = block_size };
	uint64_t covered = 0;

	vec_reserve(&map.buckets, MIN(heat->spans.count, HEATMAP_MAX_BUCKETS));
	vec_each(span, &heat->spans) {
		uint64_t first = block_of(span->from, block_size);
		uint64_t blocks = span->to <= span->from ? 1 : block_of(span->to, block_size) - first + 1;
		size_t position = position_of(&map, first);

		covered += blocks;
		if (covered > HEATMAP_MAX_COVERED || position + blocks > HEATMAP_MAX_BUCKETS) {
			heatmap_clear(&map);
			return error_set(err, -E2BIG,
					 "the map has too many blocks of %s; raise --block-size, or narrow it with "
					 "--min-address and --max-address",
					 format_size(block_size).text);
		}
		for (uint64_t i = 0; i < blocks; i++)
			add_to_bucket(&map, position + i, (struct bucket){ first + i, span->count, span->weight });
	}
	*ret = map;
	return 0;
}

void heatmap_zoom(const struct heatmap *fine, uint64_t block_size, struct heatmap *ret)
{
	uint64_t factor = block_size / fine->block_size;

	*ret = (struct heatmap){ .block_size = block_size };
	vec_each(bucket, &fine->buckets) {
		uint64_t index = block_of(bucket->index, factor);

		add_to_bucket(ret, position_of(ret, index), (struct bucket){ index, bucket->count, bucket->weight });
	}
}

int heatmap_resize(const struct heat *heat, const struct heatmap *map, uint64_t block_size, struct heatmap *ret,
		   struct error *err)
{
	if (block_size % map->block_size)
		return heatmap_build(heat, block_size, ret, err);
	heatmap_zoom(map, block_size, ret);
	return 0;
}

void heatmap_clear(struct heatmap *map)
{
	vec_clear(&map->buckets);
}

struct region_heat heat_in_region(const struct heat *heat, uint64_t block_size, struct address_interval region)
{
	struct region_heat sum = { .blocks = region.last / block_size - region.first / block_size + 1 };
	struct address_interval starts = { region.first - MIN(region.first, heat->longest), region.last };
	struct counts spans = counts_in_interval(&heat->spans, starts);
	uint64_t highest = 0;

	vec_each(span, &spans) {
		if (span_last(span) < region.first)
			continue;

		uint64_t first = block_of(MAX(span->from, region.first), block_size);
		uint64_t last = block_of(MIN(span_last(span), region.last), block_size);
		/* A range that enters in mid-block has been counted for that block where it came from. */
		uint64_t blocks = last - first + 1 - (span->from < region.first && region.first % block_size);

		sum.count = count_add(sum.count, count_multiply(span->count, blocks));
		sum.weight += span->weight * (double)blocks;
		/* Without a jump that would be mispredicted at each new block. */
		sum.used_blocks += MIN(last - first + 1, sum.used_blocks ? MAX(last, highest) - highest : UINT64_MAX);
		highest = MAX(highest, last);
	}
	return sum;
}

bool heat_fits_rows(const struct heat *heat, uint64_t row_bytes, unsigned limit)
{
	const struct counts *spans = &heat->spans;
	uint64_t address = spans->items[0].from;

	for (unsigned rows = 1; rows <= limit; rows++) {
		uint64_t next_row;

		if (__builtin_add_overflow(address - address % row_bytes, row_bytes, &next_row))
			return true;

		size_t next = vec_upper_bound(spans, from, next_row - 1);
		bool spills = false;

		for (size_t i = next; i > 0 && !spills && next_row - spans->items[i - 1].from <= heat->longest; i--)
			spills = span_last(&spans->items[i - 1]) >= next_row;
		if (!spills && next == spans->count)
			return true;
		address = spills ? next_row : spans->items[next].from;
	}
	return false;
}
