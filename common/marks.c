/*
 * The stored form: for each mark, in ULEB128, the distance from the address before and the kinds, the zigzag-coded step
 * from the first time before in milliseconds, and if it ran, the milliseconds to its last time and its samples.
 */
#include "common/marks.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))
#define KNOWN_KINDS (MARK_RAN | MARK_ARMED | MARK_REFUSED)

static int rank(const struct mark *mark)
{
	return mark->kinds & MARK_RAN ? 3 : mark->kinds & MARK_ARMED ? 2 : mark->kinds != 0;
}

void mark_merge(struct mark *sum, const struct mark *mark)
{
	if (rank(mark) > rank(sum)) {
		*sum = (struct mark){ sum->vaddr, mark->kinds, mark->first_ns, mark->last_ns, mark->samples };
	} else if (rank(mark) == rank(sum)) {
		sum->kinds |= mark->kinds;
		sum->first_ns = MIN(sum->first_ns, mark->first_ns);
		sum->last_ns = MAX(sum->last_ns, mark->last_ns);
		sum->samples = count_add(sum->samples, mark->samples);
	}
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	return COMPARE(a->vaddr, b->vaddr);
}

void marks_normalize(struct marks *marks)
{
	size_t kept = 0;

	vec_sort(marks, compare_marks);
	vec_each(mark, marks) {
		if (kept && marks->items[kept - 1].vaddr == mark->vaddr)
			mark_merge(&marks->items[kept - 1], mark);
		else
			marks->items[kept++] = *mark;
	}
	marks->count = kept;
}

void marks_encode(const struct marks *marks, struct bytes *out)
{
	uint64_t vaddr = 0, first_ms = 0;

	vec_each(mark, marks) {
		uint64_t step = (uint64_t)(MAX(mark->first_ns, 0) / NS_PER_MS) - first_ms;

		first_ms += step;
		bytes_append_uleb(out, mark->vaddr - vaddr);
		bytes_append_uleb(out, mark->kinds);
		bytes_append_uleb(out, step << 1 ^ -(step >> 63));
		if (mark->kinds & MARK_RAN) {
			bytes_append_uleb(out, MAX((uint64_t)(MAX(mark->last_ns, 0) / NS_PER_MS), first_ms) - first_ms);
			bytes_append_uleb(out, mark->samples);
		}
		vaddr = mark->vaddr;
	}
}

bool marks_decode(struct cursor bytes, struct marks *marks)
{
	uint64_t vaddr = 0, first_ms = 0;

	while (bytes.left) {
		vaddr += cursor_uleb(&bytes);

		uint64_t kinds = cursor_uleb(&bytes), zigzag = cursor_uleb(&bytes);
		uint64_t span_ms = kinds & MARK_RAN ? cursor_uleb(&bytes) : 0;
		uint64_t samples = kinds & MARK_RAN ? cursor_uleb(&bytes) : 0;
		first_ms += zigzag >> 1 ^ -(zigzag & 1);
		if (bytes.bad || !kinds || kinds & ~(uint64_t)KNOWN_KINDS || first_ms > MAX_MS ||
		    span_ms > MAX_MS - first_ms || samples > COUNT_MAX)
			return false;
		vec_push(marks, { vaddr, (uint8_t)kinds, (int64_t)first_ms * NS_PER_MS,
				  kinds & MARK_RAN ? (int64_t)(first_ms + span_ms) * NS_PER_MS : 0, samples });
	}
	return true;
}
