/* What the worker gives up before it reads a foreign byte. */
#pragma once

#include "common/base/error.h"

/* AddressSanitizer reserves terabytes, and its leak check opens /proc and traces the process: no limit, no filter. */
#if defined(__SANITIZE_ADDRESS__)
#define SANDBOX_SANITIZED true
#elif defined(__has_feature)
#define SANDBOX_SANITIZED __has_feature(address_sanitizer)
#else
#define SANDBOX_SANITIZED false
#endif

/*
 * Drops root and every capability, limits memory, and leaves only the system calls that work on descriptors already
 * open: no path can be opened, no socket made, no process started or signalled. It may start threads of its own.
 */
int sandbox_enter(uint64_t memory_bytes, struct error *err);
