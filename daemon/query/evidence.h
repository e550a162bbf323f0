/* Reads all that is known of whether a binary's functions have run, the samples of the last moments included. */
#pragma once

#include "analysis/binary/layout.h"
#include "common/evidence.h"
#include "daemon/query/query.h"

/* Every stored record of the binary, with its samples brought up to date. `layout` is the binary's. */
int evidence_gather(struct store *store, int64_t binary_id, const struct layout *layout, struct evidence_list *ret,
		    struct error *err);
