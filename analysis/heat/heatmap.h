/*
 * The arithmetic of a heatmap: heat into blocks, zoom levels, and how sections are used.
 * Addresses may reach 2^64 - 1, so intervals are inclusive and blocks go by index.
 * Everything is linear in the entries and the blocks they cover.
 */
#pragma once

#include "analysis/binary/layout.h"

#define HEATMAP_PAGE_BYTES 4096
#define HEATMAP_MAX_RANGE_BYTES 65536
#define HEATMAP_MAX_BUCKETS (UINT64_C(1) << 22)
/* Blocks covered, summed over the spans: bounds the time that overlapping ranges can take. */
#define HEATMAP_MAX_COVERED (UINT64_C(1) << 28)

struct address_interval {
	uint64_t first, last;
};

#define WHOLE_ADDRESS_SPACE ((struct address_interval){ 0, UINT64_MAX })

/* `size` is not 0. */
static inline struct address_interval address_interval_at(uint64_t start, uint64_t size)
{
	return (struct address_interval){ start, start + MIN(size - 1, UINT64_MAX - start) };
}

/* The counts that start in `window`, as a view that owns nothing. O(log n). */
struct counts counts_in_interval(const struct counts *counts, struct address_interval window);

static inline struct counts counts_in_function(const struct counts *counts, const struct function *function)
{
	return counts_in_interval(counts,
				  (struct address_interval){ function->vaddr, function->vaddr + function->size - 1 });
}

/* What one binary's map is made of: ranges and stack ends if it has any ranges, else IP samples. */
struct heat {
	bool branches;
	struct address_interval window;
	struct counts spans; /* from..span_last(), cut to the window and sorted by `from`. Owned only with branches */
	uint64_t longest;    /* the largest to - from */
	uint64_t left_out;   /* counts wholly outside the window */
	uint64_t invalid;    /* counts of reversed and overlong ranges */
	double weight, left_out_weight;
};

static inline uint64_t span_last(const struct count *span)
{
	return MAX(span->from, span->to);
}

/* The profile must outlive the heat: IP samples are not copied. */
void heat_collect(const struct profile *profile, struct address_interval window, struct heat *ret);
void heat_clear(struct heat *heat);
/* Whether heat that is not empty touches at most `limit` aligned rows of that size. O(limit * log n). */
bool heat_fits_rows(const struct heat *heat, uint64_t row_bytes, unsigned limit);

struct bucket {
	uint64_t index; /* address / block size */
	uint64_t count;
	double weight;
};

struct heatmap {
	uint64_t block_size;
	VEC(struct bucket) buckets; /* ascending, none empty */
	uint64_t count;
	double weight;
};

/* A span adds its whole count to each block it covers. Fails beyond the limits above. */
int heatmap_build(const struct heat *heat, uint64_t block_size, struct heatmap *ret, struct error *err);
/* Sums finer blocks. `block_size` is a multiple of the fine map's. */
void heatmap_zoom(const struct heatmap *fine, uint64_t block_size, struct heatmap *ret);
/* The heat of `map` at any other block size: zoomed if that is a multiple, and else built anew. */
int heatmap_resize(const struct heat *heat, const struct heatmap *map, uint64_t block_size, struct heatmap *ret,
		   struct error *err);
void heatmap_clear(struct heatmap *map);

/* The part of a map that belongs to an interval. A block that two intervals share is split by the heat's addresses. */
struct region_heat {
	uint64_t count;
	double weight;
	uint64_t used_blocks, blocks;
};

struct region_heat heat_in_region(const struct heat *heat, uint64_t block_size, struct address_interval region);
