/*
 * The pseudo-probes of a binary: marks without code that Clang puts in each block and at each call before it optimizes.
 * A probe keeps its number wherever its code is moved, copied or inlined. All zeroes is an empty table.
 */
#pragma once

#include "analysis/binary/layout.h"

#define PROBE_BODY_NONE UINT32_MAX
#define PROBE_ENTRY_INDEX 1
#define PROBE_INLINING_MAX 1024

struct probed_function {
	uint64_t guid;	   /* the first 8 bytes of the MD5 of its name */
	uint64_t checksum; /* of its flow graph before optimization */
	char *name;	   /* raw */
};

/* A function's own code or one part of it, or an inlined copy. */
struct probe_body {
	const struct probed_function *function; /* NULL if it or a caller is not described; its probes are nowhere */
	uint32_t caller;			/* an earlier body, or PROBE_BODY_NONE */
	uint32_t call_index;			/* of the probe in the caller; 0 if the compiler lost it */
	uint32_t first_probe, probe_count;
};

struct pseudo_probe {
	uint32_t body;
	uint32_t index;		/* within the function */
	uint32_t discriminator; /* flow-sensitive, or 0 */
	bool is_call;
};

struct probe_address {
	uint64_t vaddr;
	uint32_t position; /* in the list that it indexes */
	bool is_named;	   /* of a body: the symbol there has the function's very name */
};

DEFINE_VEC(probe_addresses, struct probe_address)

struct pseudo_probes {
	VEC(struct probed_function) functions; /* by GUID */
	VEC(struct probe_body) bodies;
	VEC(struct pseudo_probe) probes;
	struct probe_addresses placed; /* the probes that are in the code, by address */
	struct probe_addresses starts; /* the bodies that are not inlined, by address */
};

void pseudo_probes_clear(struct pseudo_probes *table);
/* The part of `placed` that is at this address. Borrowed. O(log n). */
struct probe_addresses pseudo_probes_at(const struct pseudo_probes *table, uint64_t vaddr);
/* The function whose own code this is, or NULL if it has no probes. */
const struct probed_function *pseudo_probes_owner(const struct pseudo_probes *table, const struct layout *layout,
						  const struct function *function);
