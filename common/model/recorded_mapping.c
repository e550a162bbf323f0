#include "common/model/recorded_mapping.h"

#include <inttypes.h>

/* Programs are linked below this, and loaders choose addresses above it. */
#define FIXED_ADDRESS_LIMIT (256 * MIB)
#define SMALLEST_PAGE (4 * KIB)
#define LARGEST_PAGE (64 * KIB)

struct recorded_mapping recorded_mapping_make(uint64_t start, uint64_t size, uint64_t file_offset)
{
	return (struct recorded_mapping){ file_offset, size, start < FIXED_ADDRESS_LIMIT ? start : 0 };
}

static bool overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size)
{
	return a - b < b_size || b - a < a_size;
}

/* The largest that the recorded machine can have had. */
static uint64_t page_bytes(const struct recorded_mapping *mapping)
{
	const uint64_t bits = mapping->file_offset | mapping->size | mapping->start | LARGEST_PAGE;

	return MAX(bits & -bits, SMALLEST_PAGE);
}

/* A loader may map more than the segment at first, and a program may change the protection of a part. */
static bool holds_or_lies_in(const struct recorded_mapping *mapping, const struct code_segment *segment)
{
	const uint64_t page = page_bytes(mapping), end = count_add(mapping->file_offset, mapping->size);
	const uint64_t code_end = count_add(segment->file_offset, segment->size);

	return (mapping->file_offset <= segment->file_offset && code_end <= end) ||
	       (segment->file_offset / page * page <= mapping->file_offset &&
		end <= (code_end + page - 1) / page * page);
}

bool recorded_mapping_fits(const struct recorded_mapping *mapping, const struct code_segment *segments, size_t count)
{
	/* Samples in a file's headers do not say where its code is. They are for `check` to report. */
	bool fits = !mapping->size || (count && !mapping->file_offset && mapping->size <= segments->file_offset);

	for (const struct code_segment *segment = segments; segment < segments + count; segment++) {
		/* A position-independent file has addresses near its offsets, and may be loaded anywhere. */
		const bool at_link_address = mapping->start &&
					     segment->vaddr > count_add(segment->file_offset, LARGEST_PAGE) &&
					     overlap(mapping->start, mapping->size, segment->vaddr, segment->size);

		if (at_link_address && mapping->start - mapping->file_offset != segment->vaddr - segment->file_offset)
			return false;
		fits |= holds_or_lies_in(mapping, segment);
	}
	return fits;
}

char *recorded_mapping_append(const char *identity, const struct recorded_mapping *mapping)
{
	if (!mapping->size)
		return xstrdup(identity);
	return xasprintf("%s@%" PRIx64 "+%" PRIx64 "=%" PRIx64, identity, mapping->file_offset, mapping->size,
			 mapping->start);
}

struct recorded_mapping recorded_mapping_of(const char *identity)
{
	static const char signs[] = "@+=";
	const char *at = strrchr(identity, '@');
	uint64_t numbers[3];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		char *end;

		if (!at || *at != signs[i])
			return (struct recorded_mapping){ 0 };
		numbers[i] = strtoull(at + 1, &end, 16);
		at = end;
	}
	return *at ? (struct recorded_mapping){ 0 } : (struct recorded_mapping){ numbers[0], numbers[1], numbers[2] };
}
