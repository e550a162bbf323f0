/* Compressed frames with checksums, of which the stored forms of layouts and surveys are made. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

void zstd_frame_append(struct bytes *out, const struct bytes *plain);
/* Passes one frame and replaces `plain` with its contents. False if it is damaged, empty or longer than `limit`. */
bool zstd_frame_take(struct cursor *c, size_t limit, struct bytes *plain);
