#include "common/evidence.h"

void evidence_clear(struct evidence *evidence)
{
	free(TAKE(evidence->host_id));
	free(TAKE(evidence->host_name));
	marks_clear(&evidence->marks);
	watch_periods_clear(&evidence->periods);
	strings_clear(&evidence->copies);
	arming_times_clear(&evidence->armed);
}

static void pool(struct evidence_list *list, const struct mark *mark)
{
	uintptr_t position = (uintptr_t)map_get(&list->ran_positions, mark->vaddr);

	list->samples = count_add(list->samples, mark->samples);
	if (position) {
		mark_merge(&list->ran.items[position - 1], mark);
		return;
	}
	vec_push(&list->ran, *mark);
	map_put(&list->ran_positions, mark->vaddr, (void *)list->ran.count); /* NOLINT(performance-no-int-to-ptr) */
}

void evidence_list_add(struct evidence_list *list, struct evidence *record)
{
	vec_each(mark, &record->marks)
		if (mark->kinds & MARK_RAN)
			pool(list, mark);
	marks_clear(&record->marks);
	vec_push(list, *record);
	*record = (struct evidence){ 0 };
}

static int compare_records(const void *left, const void *right)
{
	const struct evidence *a = left, *b = right;

	return strcmp(a->host_id, b->host_id) ?: strcmp(a->host_name, b->host_name) ?: COMPARE(a->build, b->build) ?: COMPARE(a->time_ns, b->time_ns);
}

void evidence_list_sort(struct evidence_list *list)
{
	vec_sort(list, compare_records);
}

void evidence_list_drop_marks(struct evidence_list *list)
{
	vec_each(record, list)
		record->roster = NULL;
	map_each(slot, &list->rosters) {
		marks_clear(slot->value);
		free(slot->value);
	}
	map_clear(&list->rosters);
	map_clear(&list->ran_positions);
	marks_clear(&list->ran);
}

void evidence_list_clear(struct evidence_list *list)
{
	evidence_list_drop_marks(list);
	vec_each(evidence, list)
		evidence_clear(evidence);
	vec_clear(list);
	list->samples = 0;
}
