/* The kernel's functions, from the text of /proc/kallsyms. Worker only. */
#pragma once

#include "analysis/binary/layout.h"

/*
 * Reads `fd` to its end. `slide` is taken off every address, as the collector does with samples. The layout has no
 * segments, and no functions if the addresses are hidden.
 */
int kallsyms_read_layout(int fd, uint64_t slide, struct layout **ret, struct error *err);
