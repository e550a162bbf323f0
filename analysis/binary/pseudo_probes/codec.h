/* Decodes the sections .pseudo_probe_desc and .pseudo_probe of Clang 14 and later. Every byte is treated as foreign. */
#pragma once

#include "analysis/binary/pseudo_probes/table.h"
#include "common/base/cursor.h"

/* Probes are placed by their distance from a symbol, which is named by the hash of its name. */
struct probe_anchor {
	uint64_t guid, vaddr, size;
};

DEFINE_VEC(probe_anchors, struct probe_anchor)

/*
 * Fills an empty table, which must be cleared after a failure too. Sorts `anchors`, which may have repeats. Probes are
 * left without a place if their symbol is missing or not unique. Each section is under 4 GiB. O(n log n).
 */
bool pseudo_probes_decode(struct pseudo_probes *table, struct cursor descriptions, struct cursor probes,
			  struct probe_anchors *anchors);
