/*
 * Finds the very file behind an image, though its path may be in another mount namespace, deleted or replaced.
 * These calls can block on a slow file system, so the collector thread never makes them.
 */
#pragma once

#include <sys/stat.h>

#include "common/model/window/image.h"

/* A descriptor, or -ENOENT if no way leads to that file. Skips the open, with -EALREADY, if `known` says so. */
int image_file_open(const struct image *image, const struct place *place,
		    bool (*known)(void *context, const struct file_version *version), void *context,
		    struct file_version *ret_version);

/* Whether the descriptor still has the contents of that version. Being deleted changes none. */
bool image_file_unchanged(int fd, const struct file_version *version);

/*
 * Compares a page of a suspected copy, in the process, with the file. `file_offset` is the guess for the start of the
 * mapping. If they agree, the shift says how far the guess was off.
 */
bool image_file_match_copy(int fd, const struct place *place, uint64_t file_offset, uint64_t *ret_shift);

/* Whether that is the inode that the kernel named when the image was mapped. */
bool image_file_has_inode(const struct image *image, const struct stat *status);
