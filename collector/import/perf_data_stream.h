/*
 * The records in one stretch of a perf.data file, in file order, with compressed ones unpacked and payloads skipped.
 * It reads in blocks and returns pointers into them. Its memory is a block or two, and zstd's window.
 */
#pragma once

#include <inttypes.h>
#include <linux/perf_event.h>
#include <zstd.h>

#include "common/error.h"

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

struct stream_block {
	uint8_t *bytes;
	size_t used, filled;
};

/* Set the first three fields, and leave the rest zero. It does not own the descriptor. */
struct perf_stream {
	int fd;
	uint64_t offset, end; /* of the next record, and of the stretch */
	bool cut;	      /* the stretch ended within a record, which is at `offset` */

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

	if (!stream_block_peek(block, ret) || ret->header.type >= TOOL_RECORD_ATTR)
		return perf_stream_next_slow(stream, ret, err);
	block->used += ret->header.size;
	ret->offset = stream->unpacking ? stream->packed_offset : stream->offset;
	stream->offset += stream->unpacking ? 0 : ret->header.size;
	return 1;
}
