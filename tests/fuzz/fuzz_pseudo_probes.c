/* The two sections of pseudo-probes. The first byte is the size of the first. Every index must be safe to follow. */
#include "analysis/binary/pseudo_probes/codec.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(pseudo_probes_clear) struct pseudo_probes table = { 0 };
	CLEANUP(probe_anchors_clear) struct probe_anchors anchors = { 0 };

	if (!size || data[0] >= size)
		return 0;

	const struct cursor descriptions = cursor_over(data + 1, data[0]);

	/* Some of these are the GUIDs. */
	for (size_t at = 0; at < descriptions.left; at++) {
		struct cursor rest = cursor_over(descriptions.pos + at, descriptions.left - at);

		vec_push(&anchors, { cursor_u64(&rest), at * KIB, at });
	}
	if (!pseudo_probes_decode(&table, descriptions, cursor_over(data + 1 + data[0], size - 1 - data[0]), &anchors))
		return 0;
	vec_each(body, &table.bodies) {
		REQUIRE((size_t)body->first_probe + body->probe_count <= table.probes.count);
		REQUIRE(body->caller == PROBE_BODY_NONE ? !body->call_index : body->caller < body - table.bodies.items);
		REQUIRE(!body->function || !body->call_index || table.bodies.items[body->caller].function);
	}
	vec_each(placed, &table.placed) {
		REQUIRE(*table.bodies.items[table.probes.items[placed->position].body].function->name);
		REQUIRE(pseudo_probes_at(&table, placed->vaddr).count);
	}
	vec_each(start, &table.starts)
		REQUIRE(table.bodies.items[start->position].function);
	return 0;
}
