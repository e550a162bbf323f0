/* What the path of a source file tells. */
#pragma once

#include "common/base/base.h"

/*
 * Whether it is a C or C++ file that is compiled alone. The functions of a header, and those of Rust or Go, are often
 * inlined into other files and leave no copy of their own.
 */
static inline bool source_is_c_file(const char *path)
{
	static const char *const endings[] = { ".c", ".cc", ".cpp", ".cxx", ".c++", ".C" };
	const char *dot = strrchr(path, '.');

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (streq(dot, endings[i]))
			return true;
	return false;
}

/* Whether it came with the compiler or the system, so that it is not the program's to delete. */
static inline bool source_is_of_toolchain(const char *path)
{
	static const char *const parts[] = { "/usr/include/", "/include/c++/",	 "/lib/gcc/",	  "/lib/clang/",
					     "/rustc/",	      "/usr/src/rustc-", "/rustlib/src/", "/rust/deps/" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(path, parts[i]))
			return true;
	return false;
}
