#pragma once

#include <sys/mman.h>

#include "common/io.h"
#include "tests/unit/test.h"

/* A descriptor of a file that holds these bytes, positioned at its start. */
static inline int memory_file(const void *data, size_t size)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	assert_int_equal(write_all(fd, data, size), 0);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	return fd;
}
