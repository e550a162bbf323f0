/* Finds the segments that hold the traced program's code. The caller locks. */
#pragma once

#include "writer.h"

/*
 * The segment around a guest address, which QEMU keeps at `host_address`. Code outside any ELF file gets one page of
 * anonymous memory. Never freed.
 */
struct mapping *mapping_find(uint64_t address, uint64_t host_address);
