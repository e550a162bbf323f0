/* Zeroed memory for the bytes of other programs' stacks. No core dump and no forked child gets it. */
#pragma once

#include <sys/mman.h>

#include "common/base/base.h"

static inline void *secret_new(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		out_of_memory();
	madvise(memory, size, MADV_DONTDUMP);
	madvise(memory, size, MADV_WIPEONFORK);
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

static inline void secret_free(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}
