/* When and on which hosts the code ran that a diff removes. Verdicts pool the hosts, so it reads the evidence again. */
#pragma once

#include "analysis/coverage/deletion/deletion.h"
#include "worker/query.h"

#define HOSTS_NAMED 5

struct runs {
	struct verdict when;  /* only its kinds and times; no kinds if they are unknown */
	struct strings hosts; /* the first of them */
	uint64_t host_count;
	size_t last_host; /* from 1 */
};

/* Fills `runs`, by removal, for those that ran in the report's build. `host` is the selector's. */
int runs_find(struct store *store, const char *host, const struct deadcode_report *report,
	      const struct deletion *deletion, struct runs *runs, struct error *err);
