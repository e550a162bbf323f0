/* Bounds the number of calling contexts, as llvm-profgen does with --csprof-max-context-depth. */
#pragma once

#include "common/base/base.h"

/* Clang loses a context's counts only if it inlines a chain of more calls than this. */
#define CONTEXT_CALLS_MAX 32

/*
 * `calls` has `count` items of `size` bytes, outermost first. Each stretch of them that directly repeats is kept once,
 * and then the innermost CONTEXT_CALLS_MAX. Returns the new count. Quadratic.
 */
size_t context_shorten(void *calls, size_t count, size_t size);
