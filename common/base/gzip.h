/* The gzip format, for pprof, the page and ClickHouse. */
#pragma once

#include "common/base/vec.h"

enum gzip_effort {
	GZIP_FAST,
	GZIP_SMALL,
};

/* Appends the compressed bytes to `out`. */
void gzip_append(const void *data, size_t size, enum gzip_effort effort, struct bytes *out);
