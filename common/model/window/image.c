#include "common/model/window/image.h"

struct image *image_new(enum image_kind kind, const char *path)
{
	static const char deleted[] = " (deleted)";
	size_t length = strlen(path);

	if (length > strlen(deleted) && streq(path + length - strlen(deleted), deleted))
		length -= strlen(deleted);

	struct image *image = xcalloc(1, sizeof(*image) + length + 1);
	image->kind = kind;
	image->may_be_jit = kind == IMAGE_ANONYMOUS || kind == IMAGE_COPY || starts_with(path, "/memfd:");
	image->references = 1;
	memcpy(image->path, path, length);
	return image;
}

void image_unref(struct image *image)
{
	if (image && atomic_fetch_sub_explicit(&image->references, 1, memory_order_acq_rel) == 1)
		free(image);
}
