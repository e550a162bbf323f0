/* The text of a source file, if it can be the one that was compiled. */
#pragma once

#include "common/base/wire/json.h"

struct source_file {
	char *text;
	VEC(const char *) lines; /* in `text`, raw and without their ends */
};

/*
 * `landmarks` lists lines that cannot be blank. Fails with -ESTALE if the text contradicts them.
 * The file is zeroed, and must be cleared in any case.
 */
int source_file_read(struct source_file *file, const char *path, const json_t *landmarks, struct error *err);
/*
 * The same for an inert path from debug information. It tries that path, and its tails below `root`, which may be NULL
 * for the current directory. Anyone can forge such a path, so only files that are named as source files are read.
 */
int source_file_find(struct source_file *file, const char *recorded, const char *root, const json_t *landmarks,
		     struct error *err);
void source_file_clear(struct source_file *file);

/* A line, counted from 1, as inert text with its tabs expanded. "" if there is none. The caller frees it. */
char *source_file_line(const struct source_file *file, uint64_t number);
