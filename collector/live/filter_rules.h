/* The [filter] section of profd.conf. */
#pragma once

#include "common/base/vec.h"

/* Globs. */
struct filter_rules {
	struct strings units, cgroups, binaries;
};

struct filter {
	struct filter_rules include, exclude;
};
