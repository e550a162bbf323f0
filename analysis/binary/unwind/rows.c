#include "analysis/binary/unwind/rows.h"

#include "common/base/compare.h"

#define STUB_BYTES 16
#define STUB_PUSHED_AT 11
/* It is past the rules, and so stands for none. */
#define NO_RULE ((1U << UNWIND_RULE_BITS) - 1)

struct encoder {
	VEC(uint32_t) pages, rows;
	uint32_t rule; /* of the last row */
};

void unwind_rows_clear(struct unwind_rows *rows)
{
	vec_clear(&rows->spans);
	vec_clear(&rows->rows);
	vec_clear(&rows->rules);
	map_clear(&rows->numbers);
}

bool unwind_rows_begin(struct unwind_rows *rows, uint64_t vaddr, uint64_t size)
{
	vec_each(segment, &rows->file->segments) {
		const uint64_t distance = vaddr - segment->vaddr;

		if (distance >= segment->size)
			continue;
		vec_push(&rows->spans,
			 { segment->file_offset + distance, vaddr, MIN(MIN(size, segment->size - distance), UINT32_MAX),
			   rows->rows.count, rows->rows.count });
		return true;
	}
	return false;
}

static uint32_t rule_number(struct unwind_rows *rows, const struct unwind_rule *rule)
{
	const uint64_t hash = hash_bytes(rule, sizeof(*rule));
	const uintptr_t known = (uintptr_t)map_get(&rows->numbers, hash);

	if (known)
		return (uint32_t)known - 1;
	if (rows->rules.count == NO_RULE)
		return NO_RULE;
	vec_push(&rows->rules, *rule);
	map_put(&rows->numbers, hash, (void *)rows->rules.count); /* NOLINT(performance-no-int-to-ptr) */
	return (uint32_t)rows->rules.count - 1;
}

bool unwind_rows_add(struct unwind_rows *rows, uint64_t vaddr, const struct unwind_rule *rule)
{
	struct unwind_span *span = vec_last(&rows->spans);
	const uint64_t distance = vaddr - span->vaddr;
	const struct unwind_row *last = span->end > span->first ? vec_last(&rows->rows) : NULL;

	if (distance >= span->size || rows->rows.count >= UNWIND_MAX_ROWS || (last && distance < last->distance))
		return false;
	rows->rows.count -= last && distance == last->distance;
	vec_push(&rows->rows, { (uint32_t)distance, rule_number(rows, rule) });
	span->end = rows->rows.count;
	return true;
}

struct unwind_rule unwind_rows_entry_rule(const struct unwind_rows *rows, int32_t pushed)
{
	if (unwind_rows_are_x86(rows))
		return (struct unwind_rule){ UNWIND_CALL, X86_64_SP, X86_64_PC, .offset = pushed + 8, .return_at = -8 };
	return (struct unwind_rule){ UNWIND_CALL, AARCH64_SP, AARCH64_LR, .offset = pushed };
}

void unwind_rows_add_stubs(struct unwind_rows *rows, uint64_t vaddr, uint64_t end)
{
	const struct unwind_rule before = unwind_rows_entry_rule(rows, 0), after = unwind_rows_entry_rule(rows, 8);

	while (vaddr < end && unwind_rows_add(rows, vaddr, &before) &&
	       unwind_rows_add(rows, vaddr + STUB_PUSHED_AT, &after))
		vaddr += STUB_BYTES;
}

static void encode_row(struct encoder *encoder, uint64_t distance, uint32_t rule)
{
	if (rule == encoder->rule || distance >= UNWIND_MAX_SPAN)
		return;
	while (encoder->pages.count <= distance >> UNWIND_PAGE_BITS)
		vec_push(&encoder->pages, (uint32_t)encoder->rows.count);
	vec_push(&encoder->rows, (uint32_t)distance << UNWIND_RULE_BITS | rule);
	encoder->rule = rule;
}

DEFINE_COMPARE_2(compare_spans, struct unwind_span, offset, first)

void unwind_rows_encode(struct unwind_rows *rows, struct bytes *out)
{
	struct encoder encoder = { .rule = NO_RULE };
	size_t kept = 0;

	vec_sort(&rows->spans, compare_spans);
	vec_each(span, &rows->spans)
		if (span->end > span->first && (!kept || span->offset != rows->spans.items[kept - 1].offset))
			rows->spans.items[kept++] = *span;
	rows->spans.count = kept;

	const uint64_t start = kept ? rows->spans.items->offset : 0;
	vec_each(span, &rows->spans) {
		const uint64_t room = span == vec_last(&rows->spans) ? UINT64_MAX : span[1].offset - span->offset;

		for (size_t i = span->first; i < span->end && rows->rows.items[i].distance < room; i++)
			encode_row(&encoder, span->offset - start + rows->rows.items[i].distance,
				   rows->rows.items[i].rule);
		if (span->size < room)
			encode_row(&encoder, span->offset - start + span->size, NO_RULE);
	}

	const struct unwind_header header = { UNWIND_MAGIC, (uint32_t)rows->rules.count, (uint32_t)encoder.pages.count,
					      (uint32_t)encoder.rows.count, start };
	vec_push(&encoder.pages, header.row_count);
	bytes_append(out, &header, sizeof(header));
	bytes_append(out, rows->rules.items, rows->rules.count * sizeof(struct unwind_rule));
	bytes_append(out, encoder.pages.items, encoder.pages.count * sizeof(uint32_t));
	bytes_append(out, encoder.rows.items, encoder.rows.count * sizeof(uint32_t));
	vec_clear(&encoder.pages);
	vec_clear(&encoder.rows);
}
