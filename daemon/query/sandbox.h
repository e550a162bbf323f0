/* What the worker gives up before it reads a foreign byte. */
#pragma once

#include "common/error.h"

/*
 * Drops root and every capability, limits memory, and leaves only the system calls that work on descriptors already
 * open: no path can be opened, no socket made, no process started or signalled.
 */
int sandbox_enter(uint64_t memory_bytes, struct error *err);
