/* What the worker's `identify` may say about a binary. The daemon checks its answer against these. */
#pragma once

/* A longer build-id counts as none. Linkers write 8 to 32 bytes. */
#define MAX_BUILD_ID_BYTES 256

/* Where the names came from, worst first. The values are stored. */
enum name_source {
	NAMES_NONE = 0,
	NAMES_DYNSYM = 1,
	NAMES_MINI_DEBUG_INFO = 2,
	NAMES_SYMTAB = 3, /* the file's own, a debug file's, or kallsyms */
};

/* The files of a binary of which the daemon keeps copies. */
enum cache_part {
	CACHE_BINARY,
	CACHE_DEBUG,
	CACHE_COMMON, /* the file that dwz made of what its DWARF shares with that of others */
	CACHE_PARTS
};
