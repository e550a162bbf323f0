/*
 * The records in one stretch of a perf.data file, in file order, with compressed ones unpacked and payloads skipped.
 * It maps or reads a block at a time and returns pointers into it. Its memory is a block or two, and zstd's window.
 * Only samples point into a mapping, where they could change after they were checked.
 */
#pragma once

#include <inttypes.h>
#include <linux/perf_event.h>
#include <zstd.h>

#include "collector/import/perf_data/file_view.h"
#include "common/base/cursor.h"
#include "common/base/error.h"

/* The types that perf adds to the kernel's. */
enum {
	TOOL_RECORD_ATTR = 64,
	TOOL_RECORD_TRACING_DATA = 66,
	TOOL_RECORD_BUILD_ID = 67,
	TOOL_RECORD_FINISHED_ROUND = 68,
	TOOL_RECORD_AUXTRACE = 71,
	TOOL_RECORD_EVENT_UPDATE = 78,
	TOOL_RECORD_FEATURE = 80,
	TOOL_RECORD_COMPRESSED = 81,
	TOOL_RECORD_COMPRESSED2 = 83,
};

#define malformed_at(err, offset, format, ...)                                                                         \
	error_set(err, -EBADMSG, "at byte %" PRIu64 ": " format "; the file is damaged, so copy or record it again",   \
		  (uint64_t)(offset), ##__VA_ARGS__)

/* Valid until the stream's next record. */
struct raw_record {
	struct perf_event_header header;
	const uint8_t *bytes; /* header included; may be unaligned */
	uint64_t offset;      /* in the file; of a compressed one, that of the record in which it ends */
};

static inline struct cursor record_body(const struct raw_record *record)
{
	return cursor_over(record->bytes + sizeof(record->header), record->header.size - sizeof(record->header));
}

struct stream_block {
	uint8_t *buffer;
	const uint8_t *bytes; /* the buffer, or a part of a view */
	size_t used, filled;
};

/* Set the first four fields, and leave the rest zero. It does not own the descriptor. */
struct perf_stream {
	int fd;
	uint64_t offset, end; /* of the next record, and of the stretch */
	bool maps;	      /* faster, but a block is 16 times as large. Ask file_views_failed() afterwards */
	bool cut;	      /* the stretch ended within a record, which is at `offset` */

	struct file_view view;
	struct stream_block file, unpacked;
	ZSTD_DStream *zstd;
	ZSTD_inBuffer packed; /* points into `file` */
	uint64_t packed_offset;
	bool unpacking;
};

void perf_stream_clear(struct perf_stream *stream);
int perf_stream_next_slow(struct perf_stream *stream, struct raw_record *ret, struct error *err);

/* Whether a whole record is next in the block. */
static inline bool stream_block_peek(const struct stream_block *block, struct raw_record *ret)
{
	size_t left = block->filled - block->used;

	if (left < sizeof(ret->header))
		return false;
	ret->bytes = block->bytes + block->used;
	memcpy(&ret->header, ret->bytes, sizeof(ret->header));
	return ret->header.size >= sizeof(ret->header) && ret->header.size <= left;
}

/* 1 with a record, 0 at the end, or an error. */
static inline int perf_stream_next(struct perf_stream *stream, struct raw_record *ret, struct error *err)
{
	struct stream_block *block = stream->unpacking ? &stream->unpacked : &stream->file;

	if (!stream_block_peek(block, ret) || ret->header.type != PERF_RECORD_SAMPLE)
		return perf_stream_next_slow(stream, ret, err);
	block->used += ret->header.size;
	ret->offset = stream->unpacking ? stream->packed_offset : stream->offset;
	stream->offset += stream->unpacking ? 0 : ret->header.size;
	return 1;
}

/* Starts to fetch the header that is expected so many bytes after the next record's. */
static inline void perf_stream_prefetch(const struct perf_stream *stream, size_t distance)
{
	const struct stream_block *block = &stream->file;

	if (distance + 32 < block->filled - block->used) {
		__builtin_prefetch(block->bytes + block->used + distance);
		__builtin_prefetch(block->bytes + block->used + distance + 32);
	}
}
