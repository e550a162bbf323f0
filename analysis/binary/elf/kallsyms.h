/* The kernel's functions, from the text of /proc/kallsyms. Worker only. */
#pragma once

#include "analysis/binary/layout.h"

/*
 * Reads `fd` to its end. `slide` is taken off every address, as the collector does with samples. The layout has no
 * segments, and no functions if the addresses are hidden.
 */
int kallsyms_read_layout(int fd, uint64_t slide, struct layout **ret, struct error *err);

/* Addresses as the file has them, or 0. */
struct kallsyms_landmark {
	const char *symbol;
	uint64_t address;  /* of that symbol */
	uint64_t text_end; /* of the kernel without its modules */
};

int kallsyms_read_with_landmark(int fd, uint64_t slide, struct kallsyms_landmark *landmark, struct layout **ret,
				struct error *err);
