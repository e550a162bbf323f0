/* C++, Rust (legacy and v0) and D symbol names as people read them. */
#pragma once

#include "common/base/base.h"

/* A few hundred mangled bytes can stand for gigabytes of text, so both ends are bounded. */
#define MANGLED_NAME_MAX (8 * KIB)
#define DEMANGLED_NAME_MAX (64 * KIB)

/* A copy of the name if it is not mangled, is damaged or passes a limit. "@plt" is kept. The caller frees it. */
char *demangle(const char *name);
