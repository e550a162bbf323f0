/*
 * The search for the file of a recorded binary, and the reading of what is stored of it. Large files are read on other
 * threads while the recording is, so a search can begin before all that the recording says of its file is known.
 */
#pragma once

#include "common/base/side_job.h"
#include "common/model/window/image.h"
#include "worker/files.h"

/* A file's function table, encoded. Set `file`, which stays the caller's, and leave the rest zero. */
struct file_names {
	struct elf_file *file;
	struct bytes encoded;
	enum name_source source;
	struct error failure;
	struct side_job job;
};

/* Reads them, unless a thread has. The file is then the caller's to use again. */
int file_names_finish(struct file_names *names, struct error *err);
void file_names_clear(struct file_names *names);

struct search {
	char *build_id; /* these two were searched for */
	struct recorded_mapping mapping;
	struct file_names names; /* its file is owned, and NULL if there is none */
	struct error failure;
	uint64_t threaded_bytes;
};

/* All zeroes is an empty one. */
struct searches {
	struct map by_image;
	uint64_t threaded_bytes; /* of the files whose names were given a thread */
};

void searches_clear(struct searches *searches);
/* Makes the search unless the same one was made, and begins to read the file. Borrowed until it is dropped. */
struct search *searches_get(struct searches *searches, struct query *query, const struct image *image,
			    const char *build_id, const struct recorded_mapping *mapping, int64_t recorded_ns);
/* The image's file, which no thread is reading names from any more, or NULL. */
struct elf_file *searches_file(const struct searches *searches, const struct image *image);
/* Closes the image's file, if it has one. */
void searches_drop(struct searches *searches, const struct image *image);
