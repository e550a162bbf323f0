/* MiniDebugInfo: an xz-compressed ELF file in .gnu_debugdata with the function symbols that .dynsym lacks. */
#include <lzma.h>

#include "analysis/binary/elf/internal.h"

#define UNPACKED_MAX (256 * MIB)
#define DECODER_MEMORY_MAX (128 * MIB) /* xz -9 needs 65 MiB */

static bool unpack(const struct bytes *packed, struct bytes *image)
{
	CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, DECODER_MEMORY_MAX, 0);

	stream.next_in = packed->items;
	stream.avail_in = packed->count;
	while (status == LZMA_OK && image->count < UNPACKED_MAX) {
		vec_reserve(image, 64 * KIB);
		stream.next_out = image->items + image->count;
		stream.avail_out = image->capacity - image->count;
		status = lzma_code(&stream, LZMA_FINISH);
		image->count = stream.total_out;
	}
	return status == LZMA_STREAM_END;
}

Elf *elf_file_mini_debug_info(struct elf_file *file)
{
	CLEANUP(bytes_clear) struct bytes packed = { 0 };

	if (file->mini_tried)
		return file->mini;
	file->mini_tried = true;
	elf_file_read_section(file, ".gnu_debugdata", &packed);
	if (packed.count && unpack(&packed, &file->mini_image))
		file->mini = elf_memory((char *)file->mini_image.items, file->mini_image.count);
	if (!file->mini)
		bytes_clear(&file->mini_image);
	return file->mini;
}
