/* The samples that a request asks about, in its own words. Zero or NULL leaves a field open. */
#pragma once

#include "common/base/vec.h"
#include "common/model/container.h"

struct selector {
	const char *binary, *event, *host, *unit, *comm; /* borrowed from the request, as each cgroup is */
	int64_t since_ns, until_ns;
	VEC(const char *) cgroups;
	struct container_choice containers;
	VEC(int32_t) pids;
	bool no_children;
};

static inline void selector_clear(struct selector *selector)
{
	vec_clear(&selector->cgroups);
	vec_clear(&selector->pids);
}
