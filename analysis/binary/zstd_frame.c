#include "analysis/binary/zstd_frame.h"

#include <zstd.h>

#define COMPRESSION_LEVEL 1
/* A frame may lie about its size, so pages are asked for in advance only up to this ratio. */
#define PLAUSIBLE_RATIO 16

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

void zstd_frame_append(struct bytes *out, const struct bytes *plain)
{
	CLEANUP(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();
	size_t bound = ZSTD_compressBound(plain->count);

	if (!context)
		out_of_memory();
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	vec_reserve(out, bound);

	size_t size = ZSTD_compress2(context, out->items + out->count, bound, plain->items, plain->count);
	if (ZSTD_isError(size)) /* with room for the bound, only allocation can fail */
		out_of_memory();
	out->count += size;
}

bool zstd_frame_take(struct cursor *c, size_t limit, struct bytes *plain)
{
	size_t packed_size = ZSTD_findFrameCompressedSize(c->pos, c->left);
	const void *packed = ZSTD_isError(packed_size) ? NULL : cursor_take(c, packed_size, 1);

	if (!packed)
		return false;

	uint64_t size = ZSTD_getFrameContentSize(packed, packed_size); /* its error values pass any limit */
	if (!size || size > limit)
		return false;
	plain->count = 0;
	vec_reserve(plain, size);
	memory_prefault(plain->items, MIN(size, packed_size * PLAUSIBLE_RATIO));
	if (ZSTD_decompress(plain->items, size, packed, packed_size) != size)
		return false;
	plain->count = size;
	return true;
}
