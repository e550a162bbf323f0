#include "collector/pipeline/image.h"

struct image *image_new(enum image_kind kind, const char *path)
{
	static const char deleted[] = " (deleted)";
	size_t length = strlen(path);

	if (length > strlen(deleted) && streq(path + length - strlen(deleted), deleted))
		length -= strlen(deleted);

	struct image *image = xcalloc(1, sizeof(*image) + length + 1);
	image->kind = kind;
	image->references = 1;
	memcpy(image->path, path, length);
	return image;
}

void image_unref(struct image *image)
{
	if (image && atomic_fetch_sub_explicit(&image->references, 1, memory_order_acq_rel) == 1)
		free(image);
}

enum image_kind image_kind_of(const struct mmap_record *mmap)
{
	static const char *const anonymous[] = { "//anon", "/anon_hugepage", "/dev/zero", "/SYSV" };

	/* A 32-bit process has another vDSO than the one we can read. */
	if (streq(mmap->path, "[vdso]") && mmap->start > UINT32_MAX)
		return IMAGE_VDSO;
	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (starts_with(mmap->path, anonymous[i]))
			return IMAGE_ANONYMOUS;
	return mmap->path[0] == '/' ? IMAGE_FILE : IMAGE_ANONYMOUS;
}
