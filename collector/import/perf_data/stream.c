#include "collector/import/perf_data/stream.h"

#include "common/base/io.h"

/* Twice the largest record, and small enough to stay in a core's cache. */
#define BLOCK_BYTES (128 * KIB)

void perf_stream_clear(struct perf_stream *stream)
{
	file_view_clear(&stream->view);
	free(stream->file.buffer);
	free(stream->unpacked.buffer);
	ZSTD_freeDStream(stream->zstd);
	*stream = (struct perf_stream){ .fd = -1 };
}

static uint8_t *block_buffer(struct stream_block *block)
{
	if (!block->buffer)
		block->buffer = xreallocarray(NULL, BLOCK_BYTES, 1);
	return block->buffer;
}

/* For when no whole record is next. */
static int block_check_header(const struct stream_block *block, uint64_t offset, struct error *err)
{
	struct perf_event_header header;

	if (block->filled - block->used < sizeof(header))
		return 0;
	memcpy(&header, block->bytes + block->used, sizeof(header));
	if (header.size < sizeof(header))
		return malformed_at(err, offset, "a record of %u bytes is smaller than its header", header.size);
	return 0;
}

/* Moves the start of the next record to the front, to make room for the rest of it. */
static void block_make_room(struct stream_block *block)
{
	block->filled -= block->used;
	if (block->filled)
		memmove(block_buffer(block), block->bytes + block->used, block->filled);
	block->bytes = block_buffer(block);
	block->used = 0;
}

static bool is_compressed(uint32_t type)
{
	return type == TOOL_RECORD_COMPRESSED || type == TOOL_RECORD_COMPRESSED2;
}

static bool has_payload(uint32_t type)
{
	return type == TOOL_RECORD_AUXTRACE || type == TOOL_RECORD_TRACING_DATA;
}

/* 0 when the slice is used up. The start of a record may be left over for the next slice. */
static int next_unpacked(struct perf_stream *stream, struct raw_record *ret, struct error *err)
{
	struct stream_block *block = &stream->unpacked;

	while (!stream_block_peek(block, ret)) {
		if (block_check_header(block, stream->packed_offset, err) < 0)
			return err->code;
		block_make_room(block);

		ZSTD_outBuffer out = { block->buffer, BLOCK_BYTES, block->filled };
		size_t before = stream->packed.pos, result = ZSTD_decompressStream(stream->zstd, &out, &stream->packed);
		if (ZSTD_isError(result))
			return malformed_at(err, stream->packed_offset, "zstd cannot unpack a record (%s)",
					    ZSTD_getErrorName(result));
		if (out.pos == block->filled && stream->packed.pos == before)
			return 0;
		block->filled = out.pos;
	}
	if (is_compressed(ret->header.type) || has_payload(ret->header.type))
		return malformed_at(err, stream->packed_offset, "a compressed record holds one of type %u",
				    ret->header.type);
	block->used += ret->header.size;
	ret->offset = stream->packed_offset;
	return 1;
}

/* Makes the block begin at the next record, and hold all of it that the stretch has. */
static int refill(struct perf_stream *stream, struct error *err)
{
	struct stream_block *block = &stream->file;
	const struct file_view *view = &stream->view;

	if (stream->maps) {
		block->used = block->filled = 0;
		stream->maps = file_view_move(&stream->view, stream->fd, stream->offset, UINT16_MAX, stream->end);
	}
	if (stream->maps) {
		block->bytes = view->bytes + (stream->offset - view->start);
		block->filled = view->start + view->size - stream->offset;
		return 0;
	}
	block_make_room(block);

	uint64_t from = stream->offset + block->filled;
	size_t size = MIN(BLOCK_BYTES - block->filled, stream->end - from);
	int r = pread_all(stream->fd, block->buffer + block->filled, size, from);

	if (r < 0)
		return error_set(err, r, "cannot read at byte %" PRIu64 ": %m", from);
	block->filled += size;
	return 0;
}

static int next_in_file(struct perf_stream *stream, struct raw_record *ret, struct error *err)
{
	struct stream_block *block = &stream->file;

	while (!stream_block_peek(block, ret)) {
		const size_t left = block->filled - block->used;

		if (block_check_header(block, stream->offset, err) < 0)
			return err->code;
		if (stream->offset + left == stream->end) {
			stream->cut |= left || stream->unpacked.used < stream->unpacked.filled;
			return 0;
		}
		if (refill(stream, err) < 0)
			return err->code;
	}
	if (stream->maps && ret->header.type != PERF_RECORD_SAMPLE)
		ret->bytes = memcpy(block_buffer(block), ret->bytes, ret->header.size);
	block->used += ret->header.size;
	ret->offset = stream->offset;
	stream->offset += ret->header.size;
	return 1;
}

static int begin_slice(struct perf_stream *stream, const struct raw_record *record, struct error *err)
{
	struct cursor c = record_body(record);
	uint64_t size = record->header.type == TOOL_RECORD_COMPRESSED2 ? cursor_u64(&c) : c.left;

	if (c.bad)
		return malformed_at(err, record->offset, "a compressed record has no room for its size");
	if (!stream->zstd && !(stream->zstd = ZSTD_createDStream()))
		out_of_memory();
	/* Some versions of perf overstate the size. */
	stream->packed = (ZSTD_inBuffer){ c.pos, MIN(size, c.left), 0 };
	stream->packed_offset = record->offset;
	stream->unpacking = stream->packed.size > 0;
	return 0;
}

static int skip_payload(struct perf_stream *stream, const struct raw_record *record, struct error *err)
{
	struct cursor c = record_body(record);
	uint64_t size = record->header.type == TOOL_RECORD_AUXTRACE ? cursor_u64(&c) : cursor_u32(&c);

	if (c.bad)
		return malformed_at(err, record->offset, "a record has no room for the size of its payload");
	stream->file.used += MIN(size, stream->file.filled - stream->file.used);
	if (size > stream->end - stream->offset) {
		stream->cut = true;
		stream->offset = stream->end = record->offset;
	} else {
		stream->offset += size;
	}
	return 0;
}

int perf_stream_next_slow(struct perf_stream *stream, struct raw_record *ret, struct error *err)
{
	for (;;) {
		int r = stream->unpacking ? next_unpacked(stream, ret, err) : 0;

		if (r)
			return r;
		stream->unpacking = false;
		r = next_in_file(stream, ret, err);
		if (r <= 0)
			return r;
		if (is_compressed(ret->header.type))
			r = begin_slice(stream, ret, err);
		else if (has_payload(ret->header.type))
			r = skip_payload(stream, ret, err);
		else
			return 1;
		if (r < 0)
			return r;
	}
}
