/* What the libFuzzer targets share. scripts/fuzz says how to add and run one. */
#pragma once

#include "common/base/io.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise is a finding, as a crash is. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition))

static inline _Noreturn void fuzz_fail(const char *condition)
{
	fprintf(stderr, "does not hold: %s\n", condition);
	abort();
}

/* The input as a file. The caller closes it. */
static inline int fuzz_file(const uint8_t *data, size_t size)
{
	int fd = memory_file(data, size);

	REQUIRE(fd >= 0 && lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}
