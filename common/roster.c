#include "common/roster.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))

static int64_t armed_at(const struct mark *mark)
{
	return MAX(mark->first_ns, 0) / NS_PER_MS * NS_PER_MS;
}

/* Of the first time that is no earlier. */
static size_t find_time(const struct arming_times *times, int64_t time_ns)
{
	size_t low = 0, high = times->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (times->items[middle] < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void add_time(struct arming_times *times, int64_t time_ns)
{
	size_t at = find_time(times, time_ns);

	if (at < times->count && times->items[at] == time_ns)
		return;
	vec_push(times, 0);
	memmove(times->items + at + 1, times->items + at, (times->count - 1 - at) * sizeof(*times->items));
	times->items[at] = time_ns;
}

void roster_split(const struct marks *all, struct marks *ran, struct marks *roster, struct arming_times *times)
{
	vec_each(mark, all) {
		if (mark->kinds & MARK_RAN)
			vec_push(ran, *mark);
		else if (mark->kinds & MARK_ARMED)
			add_time(times, armed_at(mark));
	}
	if (ran->count == all->count)
		return;
	vec_each(mark, all) {
		bool waits = !(mark->kinds & MARK_RAN) && mark->kinds & MARK_ARMED;
		size_t position = waits ? find_time(times, armed_at(mark)) : 0;

		vec_push(roster, { mark->vaddr, mark->kinds & MARK_RAN ? MARK_ARMED : mark->kinds,
				   (int64_t)position * NS_PER_MS });
	}
}

void roster_join(const struct marks *roster, const struct arming_times *times, struct marks *marks)
{
	vec_each(mark, roster) {
		if (!(mark->kinds & MARK_ARMED))
			vec_push(marks, { mark->vaddr, MARK_REFUSED });
		else if (roster_position(mark) < times->count)
			vec_push(marks, { mark->vaddr, mark->kinds & ~MARK_RAN, times->items[roster_position(mark)] });
	}
	marks_normalize(marks);
}

/* In ULEB128, the milliseconds from the time before. */
void arming_times_encode(const struct arming_times *times, struct bytes *out)
{
	int64_t last_ns = 0;

	vec_each(time_ns, times) {
		bytes_append_uleb(out, (uint64_t)((*time_ns - last_ns) / NS_PER_MS));
		last_ns = *time_ns;
	}
}

bool arming_times_decode(struct cursor bytes, struct arming_times *times)
{
	for (uint64_t ms = 0; bytes.left;) {
		uint64_t step = cursor_uleb(&bytes);

		if (bytes.bad || step > MAX_MS - ms)
			return false;
		ms += step;
		vec_push(times, (int64_t)ms * NS_PER_MS);
	}
	return true;
}
