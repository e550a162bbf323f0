#include "analysis/binary/pseudo_probes/codec.h"

#include "common/base/compare.h"

#define TYPE_MASK 0x0f /* 0 for a block, else a call */
#define IS_SENTINEL 0x20
#define HAS_DISCRIMINATOR 0x40
#define IS_DELTA 0x80

struct decoder {
	struct pseudo_probes *table;
	const struct probe_anchors *anchors;
	struct cursor data;
	const struct probe_anchor *anchor; /* of the function at hand, or NULL */
	uint64_t vaddr;			   /* of the probe before */
	bool is_named;
	bool absolute; /* before Clang 16, and after BOLT, the distances go on from a whole address */
};

DEFINE_COMPARE(compare_functions, struct probed_function, guid)
DEFINE_COMPARE_2(compare_anchors, struct probe_anchor, guid, vaddr)
DEFINE_COMPARE_2(compare_addresses, struct probe_address, vaddr, position)

static uint32_t take_number(struct cursor *data)
{
	const uint64_t number = cursor_uleb(data);

	data->bad |= number > UINT32_MAX;
	return (uint32_t)number;
}

static bool take_descriptions(struct pseudo_probes *table, struct cursor data)
{
	while (data.left) {
		const uint64_t guid = cursor_u64(&data), checksum = cursor_u64(&data), length = cursor_uleb(&data);
		const char *name = cursor_take(&data, length, 1);

		if (!name || !length || memchr(name, 0, length))
			return false;
		vec_push(&table->functions, { guid, checksum, xstrndup(name, length) });
	}
	vec_sort(&table->functions, compare_functions);
	return true;
}

static void move_to_anchor(struct decoder *decoder, uint64_t guid)
{
	const struct probe_anchors *anchors = decoder->anchors;
	const struct probe_anchor *last = sorted_find(anchors, guid, guid);
	const bool is_unique =
		last && anchors->items[guid ? vec_upper_bound(anchors, guid, guid - 1) : 0].vaddr == last->vaddr;

	decoder->anchor = is_unique ? last : NULL;
	decoder->vaddr = is_unique ? last->vaddr : 0;
}

static void take_probe(struct decoder *decoder)
{
	struct pseudo_probes *table = decoder->table;
	struct cursor *data = &decoder->data;
	const uint32_t index = take_number(data);
	const uint8_t flags = cursor_u8(data);

	if (flags & IS_DELTA) {
		decoder->vaddr += cursor_sleb(data);
	} else if (flags & IS_SENTINEL) {
		move_to_anchor(decoder, cursor_u64(data));
		decoder->is_named = false;
	} else {
		decoder->vaddr = cursor_u64(data);
		decoder->absolute = true;
	}

	const uint32_t discriminator = flags & HAS_DISCRIMINATOR ? take_number(data) : 0;
	const struct probe_anchor *anchor = decoder->anchor;

	if (flags & IS_SENTINEL)
		return;
	/* The probe of an empty last block is at the address of whatever follows the function. */
	if (vec_last(&table->bodies)->function &&
	    (decoder->absolute || (anchor && (!anchor->size || decoder->vaddr - anchor->vaddr < anchor->size))))
		vec_push(&table->placed, { decoder->vaddr, (uint32_t)table->probes.count });
	vec_push(&table->probes, { (uint32_t)table->bodies.count - 1, index, discriminator, flags & TYPE_MASK });
	vec_last(&table->bodies)->probe_count++;
}

static bool take_body(struct decoder *decoder, uint32_t caller, unsigned depth)
{
	struct pseudo_probes *table = decoder->table;
	struct cursor *data = &decoder->data;
	const uint32_t position = (uint32_t)table->bodies.count, call_index = depth ? take_number(data) : 0;
	const uint64_t guid = cursor_u64(data);
	uint32_t probes = take_number(data), callees = take_number(data);
	const bool has_caller = !depth || table->bodies.items[caller].function;

	vec_push(&table->bodies, { has_caller ? sorted_find(&table->functions, guid, guid) : NULL, caller, call_index,
				   (uint32_t)table->probes.count });
	if (!depth && !decoder->absolute)
		move_to_anchor(decoder, guid);
	while (probes-- && !data->bad)
		take_probe(decoder);
	while (callees-- && !data->bad)
		if (depth == PROBE_INLINING_MAX || !take_body(decoder, position, depth + 1))
			return false;
	return !data->bad;
}

static void keep_described(const struct pseudo_probes *table, struct probe_addresses *list, bool of_probes)
{
	size_t kept = 0;

	vec_each(item, list)
		if (table->bodies.items[of_probes ? table->probes.items[item->position].body : item->position].function)
			list->items[kept++] = *item;
	list->count = kept;
}

/* A weak function that was overridden keeps its probes but not its symbol, and nothing tells them from the other's. */
static void drop_overridden(struct pseudo_probes *table)
{
	CLEANUP(map_clear) struct map by_guid = { 0 };
	CLEANUP(positions_clear) struct positions dropped = { 0 };

	vec_each(start, &table->starts) {
		const struct probe_address *other =
			start->is_named ? map_put(&by_guid, table->bodies.items[start->position].function->guid, start)
					: NULL;

		if (other) {
			vec_push(&dropped, other->position);
			vec_push(&dropped, start->position);
		}
	}
	vec_each(position, &dropped)
		table->bodies.items[*position].function = NULL;
	vec_each(body, &table->bodies)
		if (body->caller != PROBE_BODY_NONE && !table->bodies.items[body->caller].function)
			body->function = NULL;
	keep_described(table, &table->placed, true);
	keep_described(table, &table->starts, false);
}

bool pseudo_probes_decode(struct pseudo_probes *table, struct cursor descriptions, struct cursor probes,
			  struct probe_anchors *anchors)
{
	struct decoder decoder = { table, anchors, probes };

	vec_sort(anchors, compare_anchors);
	if (!take_descriptions(table, descriptions))
		return false;
	while (decoder.data.left) {
		const uint32_t body = (uint32_t)table->bodies.count;
		const size_t placed = table->placed.count;

		decoder.is_named = true;
		if (!take_body(&decoder, PROBE_BODY_NONE, 0))
			return false;
		if (table->placed.count > placed)
			vec_push(&table->starts, { table->placed.items[placed].vaddr, body, decoder.is_named });
	}
	if (!decoder.absolute)
		drop_overridden(table);
	vec_sort(&table->placed, compare_addresses);
	vec_sort(&table->starts, compare_addresses);
	return true;
}
