/* A container as its runtime prepares it, before its first program starts. These may block. */
#pragma once

#include <sys/stat.h>

#include "common/base/vec.h"
#include "common/model/container.h"

struct bundle {
	struct container container;
	char *root;	      /* the directory that is, or will be, its file system */
	char *cgroup;	      /* within the hierarchy */
	struct strings words; /* of its command */
	char *search_path, *working_directory;
};

/* From the config.json in that directory. False if there is none, or if it is not complete yet. */
bool bundle_read(const char *directory, const char *id, struct bundle *ret);
void bundle_clear(struct bundle *bundle);
/* The path in the container, without links, of the ELF program that this word would start, or NULL. Free it. */
char *bundle_find_program(const struct bundle *bundle, const char *word);

/*
 * An O_PATH descriptor of a path in a container, or -errno. No link leads out of `root`. Close it soon, as it keeps
 * the runtime from unmounting. `ret_path` may be NULL; it gets the path without links.
 */
int open_in_root(const char *root, const char *path, char **ret_path);
