/* Event names, through libpfm4. The library's tables are loaded at the first call. One thread at a time. */
#pragma once

#include "common/base/error.h"

struct event_spec {
	char name[128];
	uint32_t type;
	uint64_t config, config1, config2;
	unsigned precise_ip; /* 0 leaves the choice to the plan */
	bool exclude_user, exclude_kernel;
	bool needs_kernel;   /* the name asks for the kernel, as with :k, so user space alone will not do */
	bool model_specific; /* the encoding is from the tables of one CPU model */
};

/* "cycles", "cpu-clock:u", "INST_RETIRED:ANY_P", "r00c0". A name that cannot be used is -EUSAGE. */
int event_name_resolve(const char *name, struct event_spec *ret, struct error *err);
