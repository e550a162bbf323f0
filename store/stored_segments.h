/* Where a stored binary has its code, read without unpacking the rest of its layout. */
#pragma once

#include "common/model/recorded_mapping.h"
#include "store/store.h"

/* False if the binary contradicts the mapping, or its layout is missing or damaged. */
bool store_binary_fits(struct store *store, int64_t binary_id, const struct recorded_mapping *mapping);
