/*
 * The code behind a mapping, before its identity is known. Counts refer to an image until the writer has found out
 * which binary it is. Reference-counted and shared between threads: the fields above `state` never change once the
 * image is in use.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/base.h"

enum image_kind {
	IMAGE_FILE,
	IMAGE_COPY, /* anonymous memory that may hold a copy of a file's text, as on huge pages */
	IMAGE_VDSO,
	IMAGE_KERNEL,
	IMAGE_ANONYMOUS,
	IMAGE_UNMAPPED,
};

/* Names a file without its path. The inode is 0 if the record did not say. */
struct file_id {
	uint32_t major, minor;
	uint64_t inode;
	uint64_t generation; /* 0 if unknown */
};

/* One state of one file. Equal versions have equal contents. */
struct file_version {
	uint64_t device, inode, size;
	int64_t modified_ns, changed_ns;
};

/* A process through which an image can be reached, and the mapping in it. */
struct place {
	int32_t pid, tid, parent_pid;
	uint64_t start, end;
	uint64_t address; /* of an instruction in it that has run, or 0 */
};

/* Bits of image.state. */
enum {
	IMAGE_QUEUED = 1,  /* the inspector will look at it */
	IMAGE_LOCATED = 2, /* `version` is set for good, and for a copy `copy_shift` too */
	IMAGE_SETTLED = 4, /* the writer knows the binary, so the file need not be opened again */
};

struct image {
	enum image_kind kind;
	bool executable; /* the main program of the process that mapped it */
	bool may_be_jit; /* it has no file on a disk */
	struct file_id file;
	int64_t mapped_ns; /* wall time; 0 in a recording */
	size_t member;	   /* see window_split_members() */

	atomic_uint state, references;
	struct file_version version;
	uint64_t copy_shift; /* added to the guessed file offsets of a copy; may wrap */

	char path[]; /* raw, as the process saw it */
};

struct image *image_new(enum image_kind kind, const char *path);
void image_unref(struct image *image);
DEFINE_CLEANUP(struct image *, image_unref)

static inline struct image *image_ref(struct image *image)
{
	atomic_fetch_add_explicit(&image->references, 1, memory_order_relaxed);
	return image;
}
