#include "common/base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
/* zlib counts in 32 bits, so the work goes in steps. */
#define STEP_BYTES (256 * KIB)

void gzip_append(const void *data, size_t size, enum gzip_effort effort, struct bytes *out)
{
	z_stream stream = { .next_in = data };
	int r = deflateInit2(&stream, effort == GZIP_FAST ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION, Z_DEFLATED,
			     GZIP_WINDOW_BITS, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);

	while (r == Z_OK) {
		const size_t left = size - stream.total_in;

		vec_reserve(out, STEP_BYTES);
		stream.avail_in = (uInt)MIN(left, STEP_BYTES);
		stream.next_out = out->items + out->count;
		stream.avail_out = STEP_BYTES;
		r = deflate(&stream, left <= STEP_BYTES ? Z_FINISH : Z_NO_FLUSH);
		out->count += STEP_BYTES - stream.avail_out;
	}
	deflateEnd(&stream);
	if (r != Z_STREAM_END) /* nothing else can fail with these arguments */
		out_of_memory();
}
