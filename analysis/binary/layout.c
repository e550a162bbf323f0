#include "analysis/binary/layout.h"

#include <inttypes.h>

#include "analysis/binary/demangle.h"

struct layout *layout_new(void)
{
	struct layout *layout = xcalloc(1, sizeof(*layout));

	bytes_append(&layout->strings, "", 1);
	return layout;
}

void layout_free(struct layout *layout)
{
	if (!layout)
		return;
	vec_clear(&layout->segments);
	vec_clear(&layout->sections);
	vec_clear(&layout->functions);
	bytes_clear(&layout->strings);
	free(layout);
}

uint32_t string_table_add(struct bytes *strings, const char *text, size_t length)
{
	size_t offset = strings->count;

	if (!length || offset + length >= LAYOUT_STRINGS_MAX)
		return 0;
	bytes_append(strings, text, length);
	bytes_append(strings, "", 1);
	return (uint32_t)offset;
}

uint32_t layout_add_string(struct layout *layout, const char *text)
{
	return string_table_add(&layout->strings, text, strlen(text));
}

const struct function *layout_find_function(const struct layout *layout, uint64_t vaddr)
{
	return sorted_find_holder(&layout->functions, vaddr);
}

const struct section *layout_find_section(const struct layout *layout, uint64_t vaddr)
{
	return sorted_find_holder(&layout->sections, vaddr);
}

const struct segment *layout_find_segment(const struct layout *layout, uint64_t vaddr)
{
	vec_each(segment, &layout->segments)
		if (vaddr - segment->vaddr < segment->size)
			return segment;
	return NULL;
}

uint64_t layout_code_end(const struct layout *layout, uint64_t vaddr)
{
	const struct section *section = layout_find_section(layout, vaddr);
	const struct segment *segment = layout->sections.count ? NULL : layout_find_segment(layout, vaddr);

	if (section)
		return section->vaddr + section->size;
	return segment ? segment->vaddr + segment->size : 0;
}

bool layout_is_stub(const struct layout *layout, const struct function *function)
{
	const struct section *section = layout_find_section(layout, function->vaddr);
	const char *name = section ? layout_string(layout, section->name) : "";

	return starts_with(name, ".plt") || streq(name, ".iplt");
}

char *layout_function_label(const struct layout *layout, const struct function *function)
{
	const char *name = layout_string(layout, function->name);

	return *name ? demangle(name) : xasprintf("fn_%" PRIx64, function->vaddr);
}

/* The segment that holds the offset, or else the nearest. There is at least one. */
static const struct segment *nearest_segment(const struct layout *layout, uint64_t offset)
{
	size_t above = vec_upper_bound(&layout->segments, file_offset, offset);
	const struct segment *next = &layout->segments.items[above];

	if (!above)
		return next;

	const struct segment *previous = next - 1;
	uint64_t into = offset - previous->file_offset;

	if (above == layout->segments.count || into < previous->size)
		return previous;
	return into - previous->size < next->file_offset - offset ? previous : next;
}

uint64_t layout_address_of(const struct layout *layout, uint64_t offset)
{
	if (offset == ADDRESS_FOREIGN || !layout->segments.count)
		return offset;

	const struct segment *segment = nearest_segment(layout, offset);

	/* A stray offset must not turn into the sentinel. */
	return MIN(offset - segment->file_offset + segment->vaddr, ADDRESS_FOREIGN - 1);
}

/* Addresses that all lie in one segment, as they nearly always do, move together and stay sorted. */
static bool translate_together(const struct layout *layout, struct counts *counts, bool pairs)
{
	uint64_t lowest = counts->items->from, highest = pairs ? 0 : vec_last(counts)->from;

	for (size_t i = 0; pairs && i < counts->count; i++) {
		const uint64_t from = counts->items[i].from, to = counts->items[i].to;

		lowest = MIN(lowest, to);
		highest = MAX(highest, MAX(from == ADDRESS_FOREIGN ? 0 : from, to == ADDRESS_FOREIGN ? 0 : to));
	}

	const struct segment *segment = nearest_segment(layout, lowest);
	const uint64_t shift = segment->vaddr - segment->file_offset;

	if (lowest < segment->file_offset || highest - segment->file_offset >= segment->size ||
	    nearest_segment(layout, highest) != segment || highest + shift < lowest + shift ||
	    highest + shift == ADDRESS_FOREIGN)
		return false;
	for (size_t i = 0; shift && i < counts->count; i++) {
		struct count *entry = &counts->items[i];

		entry->from += entry->from == ADDRESS_FOREIGN ? 0 : shift;
		entry->to += entry->to == ADDRESS_FOREIGN || !pairs ? 0 : shift;
	}
	return true;
}

void layout_translate(const struct layout *layout, struct profile *profile)
{
	if (!layout->segments.count)
		return;
	for (int kind = 0; kind < COUNT_KINDS; kind++) {
		bool pairs = count_kind_has_pairs(kind);

		if (!profile->kinds[kind].count || translate_together(layout, &profile->kinds[kind], pairs))
			continue;
		vec_each(entry, &profile->kinds[kind]) {
			entry->from = layout_address_of(layout, entry->from);
			if (pairs)
				entry->to = layout_address_of(layout, entry->to);
		}
		counts_normalize(&profile->kinds[kind]);
	}
}
