#include "common/model/seen_starts.h"

struct seen_start {
	const void *owner;
	int64_t since_ns, released_ns;
	bool claimed;
};

void seen_starts_clear(struct seen_starts *starts)
{
	map_each(slot, &starts->marks)
		free(slot->value);
	map_clear(&starts->marks);
}

void seen_starts_add(struct seen_starts *starts, uint64_t mark, const void *owner, int64_t since_ns)
{
	if (seen_starts_claim(starts, mark, owner))
		return;

	struct seen_start *start = xcalloc(1, sizeof(*start));
	*start = (struct seen_start){ owner, since_ns, clock_monotonic_ns(), true };
	map_put(&starts->marks, mark, start);
	starts->changed = true;
}

bool seen_starts_claim(struct seen_starts *starts, uint64_t mark, const void *owner)
{
	struct seen_start *start = map_get(&starts->marks, mark);

	if (start) {
		start->owner = owner;
		start->claimed = true;
	}
	return start;
}

void seen_starts_remove(struct seen_starts *starts, uint64_t mark)
{
	struct seen_start *start = map_remove(&starts->marks, mark);

	starts->changed |= start != NULL;
	free(start);
}

static void drop(struct seen_starts *starts, struct start_marks *marks)
{
	vec_each(mark, marks)
		seen_starts_remove(starts, *mark);
	start_marks_clear(marks);
}

void seen_starts_sweep(struct seen_starts *starts, const void *owner)
{
	struct start_marks ended = { 0 };

	map_each(slot, &starts->marks) {
		struct seen_start *start = slot->value;

		if (start->owner != owner)
			continue;
		if (!start->claimed)
			vec_push(&ended, slot->key);
		start->claimed = false;
	}
	drop(starts, &ended);
}

void seen_starts_doubt(struct seen_starts *starts, const void *owner, int64_t since_ns)
{
	struct start_marks doubted = { 0 };

	map_each(slot, &starts->marks) {
		const struct seen_start *start = slot->value;

		if (start->owner == owner && start->since_ns >= since_ns)
			vec_push(&doubted, slot->key);
	}
	drop(starts, &doubted);
}

void seen_starts_release(struct seen_starts *starts, const void *owner)
{
	map_each(slot, &starts->marks) {
		struct seen_start *start = slot->value;

		if (start->owner == owner)
			*start = (struct seen_start){ NULL, start->since_ns, clock_monotonic_ns() };
	}
}

struct start_marks seen_starts_list(struct seen_starts *starts)
{
	struct start_marks marks = { 0 }, expired = { 0 };

	map_each(slot, &starts->marks) {
		const struct seen_start *start = slot->value;
		struct start_marks *list =
			start->owner || clock_monotonic_ns() - start->released_ns < NS_PER_DAY ? &marks : &expired;

		vec_push(list, slot->key);
	}
	drop(starts, &expired);
	return marks;
}
