/* Fits a map to a screen, so that a reply grows with the screen and not with the binary. */
#include <math.h>

#include "common/base/text/quantity.h"
#include "worker/heat/report.h"

/* In percent of the selection. They never depend on the data, so any two maps can be compared. */
static const double level_floors[] = { 0, 0.1, 0.3, 1, 3, 10 };

/* What a row spends on its share and on spaces. */
#define ROW_OVERHEAD_COLUMNS 9
#define COLUMNS_PER_NAME 12
#define MIN_NAMES_COLUMNS 18
#define MIN_LINE_SIZE 8
#define MAX_NAMES_PER_ROW 8

json_t *heatmap_view_scale(void)
{
	json_t *array = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(level_floors); i++)
		json_array_append_new(array, json_real(level_floors[i]));
	return array;
}

static char level_of(const struct heatmap_subject *subject, const struct heatmap *map, const struct bucket *bucket)
{
	/* Rounded as replies are, so that a share which reads as 1% has the level of 1%. */
	double percent = round(heatmap_fraction(subject, bucket->weight, map->weight) * 1e6) / 1e4;
	size_t level = 1;

	while (level < ARRAY_SIZE(level_floors) && percent >= level_floors[level])
		level++;
	return (char)('0' + level);
}

static uint64_t choose_block_size(const struct heat *heat, const struct view_request *request)
{
	uint64_t size = MAX(request->min_block_size, 1);

	while (size < HEATMAP_MAX_BLOCK_BYTES && !heat_fits_rows(heat, size * request->line_size, request->rows))
		size *= 2;
	return size;
}

/* A power of two, like the block size, so that rows start at round addresses. */
static unsigned choose_line_size(unsigned room, bool nameless)
{
	unsigned for_names = nameless ? 0 : MAX(MIN_NAMES_COLUMNS, room / 5), size = MIN_LINE_SIZE;

	while (2 * size + for_names <= room)
		size *= 2;
	return size;
}

/* Without sections nothing is known to be a gap. */
static bool holds_code(const struct heatmap_subject *subject, struct address_interval cell)
{
	const struct layout *layout = subject->layout;
	size_t after = vec_upper_bound(&layout->sections, vaddr, cell.last);

	if (cell.last < subject->heat->window.first || cell.first > subject->heat->window.last)
		return false;
	if (!after)
		return !layout->sections.count;

	const struct section *section = &layout->sections.items[after - 1];

	return section->vaddr >= cell.first || cell.first - section->vaddr < section->size;
}

/* A stored block may hold the end of one function and the start of the next, so its heat cannot name them. */
static json_t *stored_functions_in(const struct stored_functions *functions, struct address_interval row)
{
	json_t *array = json_array();

	vec_each(function, functions)
		if (function->addresses.first <= row.last && function->addresses.last >= row.first)
			json_array_append(array, function->object);
	return array;
}

static json_t *row_functions(const struct heatmap_subject *subject, struct address_interval row, size_t limit)
{
	struct counts spans = counts_in_interval(&subject->heat->spans, row);

	if (subject->stored)
		return stored_functions_in(subject->stored, row);
	if (spans.count)
		return heatmap_functions(subject, &spans, limit);
	/* All its heat is from ranges that run in from the row above. */
	return json_pack("[o]", function_describe(subject->layout, layout_find_function(subject->layout, row.first)));
}

/* Describes the row of bucket *next, and moves *next past that row. */
static json_t *describe_row(const struct heatmap_subject *subject, const struct heatmap *map, unsigned line_size,
			    size_t names, size_t *next)
{
	uint64_t first_index = map->buckets.items[*next].index / line_size * line_size;
	CLEANUP(freep) char *cells = xcalloc(line_size + 1, 1);
	struct address_interval row = { first_index * map->block_size };
	double weight = 0;

	memset(cells, ' ', line_size);
	for (unsigned i = 0; i < line_size && row.last < UINT64_MAX; i++) {
		uint64_t start = (first_index + i) * map->block_size;

		row.last = start + MIN(map->block_size - 1, UINT64_MAX - start);
		if (*next < map->buckets.count && map->buckets.items[*next].index == first_index + i) {
			const struct bucket *bucket = &map->buckets.items[(*next)++];

			cells[i] = level_of(subject, map, bucket);
			weight += bucket->weight;
		} else if (holds_code(subject, (struct address_interval){ start, row.last })) {
			cells[i] = subject->states && code_states_mostly_idle(subject->states, start, row.last) ? '_'
														: '0';
		}
	}
	return json_pack("{so ss so so}", "address", json_address(row.first), "cells", cells, "share",
			 json_percent(heatmap_fraction(subject, weight, map->weight), 1), "functions",
			 names ? row_functions(subject, row, names) : json_array());
}

int heatmap_view(const struct heatmap_subject *subject, struct view_request request, json_t **ret, struct error *err)
{
	const struct heatmap *base = subject->map;
	unsigned taken = ROW_OVERHEAD_COLUMNS +
			 (unsigned)strlen(format_address(vec_last(&base->buckets)->index * base->block_size).text);
	unsigned room = request.columns - MIN(request.columns, taken);
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };

	if (!request.line_size)
		request.line_size = choose_line_size(room, request.nameless);
	if (!request.block_size)
		request.block_size = choose_block_size(subject->heat, &request);
	if (heatmap_resize(subject->heat, base, request.block_size, &map, err) < 0)
		return err->code;

	size_t names = request.nameless
			       ? 0
			       : MIN((room - MIN(room, request.line_size)) / COLUMNS_PER_NAME + 1, MAX_NAMES_PER_ROW);
	size_t next = 0;
	json_t *rows = json_array();

	while (next < map.buckets.count && json_array_size(rows) < request.rows)
		json_array_append_new(rows, describe_row(subject, &map, request.line_size, names, &next));
	*ret = json_pack("{so so so}", "block_size", json_count(map.block_size), "line_size",
			 json_count(request.line_size), "rows", rows);
	if (next < map.buckets.count)
		json_put(*ret, "cut_at", json_address(map.buckets.items[next].index * map.block_size));
	return (int)json_array_size(rows);
}
