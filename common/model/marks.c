/*
 * The stored form: for each mark, in ULEB128, the distance from the address before and the kinds, the zigzag-coded step
 * from the first time before in milliseconds, the milliseconds to its last time, and its samples.
 */
#include "common/model/marks.h"

#include "common/base/compare.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))

static int rank(const struct mark *mark)
{
	return mark->kinds & MARK_RAN ? 2 : mark->kinds != 0;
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

DEFINE_COMPARE(compare_marks, struct mark, vaddr)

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

void marks_unite(struct marks *marks, const struct marks *more)
{
	struct marks united = { 0 };
	size_t next = 0;

	if (!more->count)
		return;
	vec_reserve(&united, marks->count + more->count);
	vec_each(mark, more) {
		struct mark one = *mark;

		while (next < marks->count && marks->items[next].vaddr < one.vaddr)
			united.items[united.count++] = marks->items[next++];
		if (next < marks->count && marks->items[next].vaddr == one.vaddr) {
			const struct mark *ours = &marks->items[next++];

			mark_merge(&one, ours);
			one.samples = MAX(mark->samples, ours->samples);
		}
		united.items[united.count++] = one;
	}
	while (next < marks->count)
		united.items[united.count++] = marks->items[next++];
	marks_clear(marks);
	*marks = united;
}

void marks_encode(const struct marks *marks, struct bytes *out)
{
	uint64_t vaddr = 0, first_ms = 0;

	vec_each(mark, marks) {
		uint64_t step = (uint64_t)(MAX(mark->first_ns, 0) / NS_PER_MS) - first_ms;

		first_ms += step;
		bytes_append_uleb(out, mark->vaddr - vaddr);
		bytes_append_uleb(out, mark->kinds & MARK_RAN ? mark->kinds & MARK_RUN_BITS : MARK_LOST);
		bytes_append_uleb(out, step << 1 ^ -(step >> 63));
		bytes_append_uleb(out, MAX((uint64_t)(MAX(mark->last_ns, 0) / NS_PER_MS), first_ms) - first_ms);
		bytes_append_uleb(out, mark->samples);
		vaddr = mark->vaddr;
	}
}

bool marks_decode(struct cursor bytes, struct marks *marks)
{
	uint64_t vaddr = 0, first_ms = 0;

	for (bool first = true; bytes.left; first = false) {
		uint64_t step = cursor_uleb(&bytes), kinds = cursor_uleb(&bytes), zigzag = cursor_uleb(&bytes);
		uint64_t span_ms = cursor_uleb(&bytes), samples = cursor_uleb(&bytes);

		first_ms += zigzag >> 1 ^ -(zigzag & 1);
		if (bytes.bad || (!step && !first) || __builtin_add_overflow(vaddr, step, &vaddr) ||
		    (kinds & MARK_RAN ? kinds != (kinds & MARK_RUN_BITS) : kinds != MARK_LOST) || first_ms > MAX_MS ||
		    span_ms > MAX_MS - first_ms || samples > COUNT_MAX)
			return false;
		vec_push(marks, { vaddr, (uint8_t)kinds, (int64_t)first_ms * NS_PER_MS,
				  (int64_t)(first_ms + span_ms) * NS_PER_MS, samples });
	}
	return true;
}
