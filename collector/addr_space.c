#include "collector/addr_space.h"

/* The part of `mapping` within [start, end), with a reference of its own. */
static struct mapping mapping_part(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	return (struct mapping){
		.start = start,
		.end = end,
		.file_offset = mapping->file_offset + (start - mapping->start),
		.image = image_ref(mapping->image),
	};
}

void addr_space_insert(struct addr_space *space, const struct mapping *mapping)
{
	/* Those in [first, last) overlap the new one, and give way to it and to what is left on its two sides. */
	size_t first = vec_upper_bound(space, end, mapping->start);
	size_t last = vec_upper_bound(space, start, mapping->end - 1);
	struct mapping parts[3];
	size_t count = 0;

	if (first < last && space->items[first].start < mapping->start)
		parts[count++] = mapping_part(&space->items[first], space->items[first].start, mapping->start);
	parts[count++] = mapping_part(mapping, mapping->start, mapping->end);
	if (first < last && space->items[last - 1].end > mapping->end)
		parts[count++] = mapping_part(&space->items[last - 1], mapping->end, space->items[last - 1].end);

	for (size_t i = first; i < last; i++)
		image_unref(space->items[i].image);
	vec_reserve(space, count);
	memmove(space->items + first + count, space->items + last, (space->count - last) * sizeof(parts[0]));
	memcpy(space->items + first, parts, count * sizeof(parts[0]));
	space->count = space->count + count - (last - first);
}

struct mapping *addr_space_overlap(const struct addr_space *space, uint64_t start, uint64_t end)
{
	size_t first = vec_upper_bound(space, end, start);

	return first < space->count && space->items[first].start < end ? &space->items[first] : NULL;
}

void addr_space_copy(struct addr_space *space, const struct addr_space *from)
{
	vec_reserve(space, from->count);
	vec_each(mapping, from)
		vec_push(space, mapping_part(mapping, mapping->start, mapping->end));
}

void addr_space_clear(struct addr_space *space)
{
	vec_each(mapping, space)
		image_unref(mapping->image);
	vec_clear(space);
}
