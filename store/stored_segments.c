#include "store/stored_segments.h"

#include <zstd.h>

#include "store/sql.h"

/* Real programs have a few. */
#define MAX_SEGMENTS 64
#define MAX_ULEB_BYTES 10
#define NUMBERS_BEFORE_SEGMENTS 3

/* After a byte for its version, a layout is a zstd frame that has the segments near its start: see layout_codec.c. */
static size_t unpack_start(struct cursor layout, uint8_t *room, size_t size)
{
	ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_outBuffer out = { room, size };

	if (!context)
		out_of_memory();
	if (cursor_take(&layout, 1, 1) &&
	    ZSTD_isError(ZSTD_decompressStream(context, &out, &(ZSTD_inBuffer){ layout.pos, layout.left })))
		out.pos = 0;
	ZSTD_freeDCtx(context);
	return out.pos;
}

bool store_binary_fits(struct store *store, int64_t binary_id, const struct recorded_mapping *mapping)
{
	if (!mapping->size)
		return true;

	SQL_ROWS *row = sql_open(store, "SELECT data FROM layout WHERE binary_id = ?1", sql_int(binary_id));
	uint8_t start[(NUMBERS_BEFORE_SEGMENTS + 1 + 3 * MAX_SEGMENTS) * MAX_ULEB_BYTES];
	struct code_segment segments[MAX_SEGMENTS];
	struct cursor layout;

	if (!sql_read(store, row, layout))
		return false;

	struct cursor c = cursor_over(start, unpack_start(layout, start, sizeof(start)));
	for (int i = 0; i < NUMBERS_BEFORE_SEGMENTS; i++)
		cursor_uleb(&c);

	const uint64_t listed = cursor_uleb(&c), count = MIN(listed, MAX_SEGMENTS);
	for (size_t i = 0; i < count; i++) {
		segments[i].file_offset = cursor_uleb(&c);
		segments[i].vaddr = cursor_uleb(&c);
		segments[i].size = cursor_uleb(&c);
	}
	return !c.bad && recorded_mapping_fits(mapping, segments, count);
}
