/* The moments at which a roll-up keeps the windows apart, so that the two sides can still be compared. */
#pragma once

#include "store/store.h"

struct deploy {
	int64_t time_ns;
};

DEFINE_VEC(deploys, struct deploy)

/*
 * In order, the starts of the processes that follow one of the same name and service and have another build or
 * container image, and the restarts of long-running services, which may have new libraries, scripts or settings.
 */
struct deploys store_list_deploys(struct store *store, int64_t origin_id);
