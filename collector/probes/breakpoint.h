/* The instruction that the kernel writes over a probed one. */
#pragma once

#include "common/base/base.h"

#ifdef __aarch64__
typedef uint32_t breakpoint_t;
#define BREAKPOINT 0xd42000a0
#else
typedef uint8_t breakpoint_t;
#define BREAKPOINT 0xcc
#endif

static inline bool is_breakpoint(const void *code)
{
	const breakpoint_t breakpoint = BREAKPOINT;

	return memcmp(code, &breakpoint, sizeof(breakpoint)) == 0;
}
