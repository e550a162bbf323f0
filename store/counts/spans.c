#include "store/counts/spans.h"

#include "common/base/compare.h"

void spans_add(struct spans *spans, struct cursor stored, uint64_t shift_ms)
{
	for (struct span span = { 0, shift_ms }; stored.left;) {
		span.start_ms = count_add(span.end_ms, cursor_uleb(&stored) & COUNT_MAX);
		span.end_ms = count_add(span.start_ms, cursor_uleb(&stored) & COUNT_MAX);
		if (stored.bad)
			return;
		vec_push(spans, span);
	}
}

DEFINE_COMPARE(compare_starts, struct span, start_ms)

uint64_t spans_unite(struct spans *spans)
{
	uint64_t length_ms = 0;
	size_t kept = 0;

	vec_sort(spans, compare_starts);
	vec_each(span, spans) {
		if (kept && span->start_ms <= spans->items[kept - 1].end_ms)
			spans->items[kept - 1].end_ms = MAX(spans->items[kept - 1].end_ms, span->end_ms);
		else
			spans->items[kept++] = *span;
	}
	spans->count = kept;
	vec_each(span, spans)
		length_ms += span->end_ms - span->start_ms;
	return length_ms;
}

void spans_encode(const struct spans *spans, struct bytes *out)
{
	uint64_t previous_ms = 0;

	vec_each(span, spans) {
		bytes_append_uleb(out, span->start_ms - previous_ms);
		bytes_append_uleb(out, span->end_ms - span->start_ms);
		previous_ms = span->end_ms;
	}
}
