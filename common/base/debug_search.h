/* Where debug information may be, by the conventions that gdb follows. It is never looked for on the network. */
#pragma once

#include "common/base/vec.h"
#include "common/base/wire/json.h"

#define DEFAULT_DEBUG_DIRECTORY "/usr/lib/debug"

/*
 * Appends the paths to try, each below `root` ("" for none). The build-id and the link name come from a foreign
 * binary; one that could lead out of these places gives no path.
 */
void debug_search_paths(const char *root, const struct strings *directories, const char *binary_path,
			const char *build_id, const char *link, struct strings *paths);
/*
 * The same for what a worker wants of a binary: "debug", "common", "dwp" or "dwo". DWARF may name any path for these,
 * so check who owns what is found.
 */
void debug_search_wanted(const char *root, const struct strings *directories, const char *binary_path,
			 const json_t *want, struct strings *paths);

/* A descriptor if the path leads to a regular file that begins as ELF does, else -errno. */
int open_elf(const char *path);
/* A copy of our vDSO, which is that of every 64-bit process under this kernel, or -errno. */
int open_own_vdso(void);
/* That of the running kernel, in hex, or "". The caller frees it. */
char *kernel_build_id(void);
