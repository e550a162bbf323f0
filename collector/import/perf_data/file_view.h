/*
 * A stretch of a file, mapped for reading. That saves a copy, which is up to a quarter of an import's time.
 *
 * Touching a mapping raises SIGBUS if the file has shrunk or the disk fails. Here the view then reads as zeroes, and
 * file_views_failed() says so. Another process may also change the bytes at any time, so read each of them once.
 * Views of the same stretch share a mapping. One thread only.
 */
#pragma once

#include "common/base/base.h"

/* All zeroes is an empty one. It must stay where it is while it is mapped. */
struct file_view {
	uint8_t *bytes;
	int fd;
	uint64_t start; /* in the file */
	size_t size;
	struct file_view *next;
};

/* Makes it hold `least` bytes from `offset`, or all up to `end`. False if the file cannot be mapped. */
bool file_view_move(struct file_view *view, int fd, uint64_t offset, size_t least, uint64_t end);
void file_view_clear(struct file_view *view);

/* Whether a view of the file up to `end` may have read as zeroes since the last call. */
bool file_views_failed(int fd, uint64_t end);
