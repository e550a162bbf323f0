#include "common/model/evidence.h"

void evidence_clear(struct evidence *evidence)
{
	free(TAKE(evidence->host_id));
	free(TAKE(evidence->host_name));
	marks_clear(&evidence->marks);
	watch_periods_clear(&evidence->periods);
	strings_clear(&evidence->copies);
}

static void pool(struct evidence_list *list, const struct mark *mark)
{
	uintptr_t position = (uintptr_t)map_get(&list->ran_positions, mark->vaddr);

	list->samples = count_add(list->samples, mark->samples);
	if (!(mark->kinds & MARK_RAN) && mark->last_ns > (intptr_t)map_get(&list->lost_until, mark->vaddr))
		map_put(&list->lost_until, mark->vaddr, (void *)mark->last_ns); /* NOLINT(performance-no-int-to-ptr) */
	if (position) {
		mark_merge(&list->ran.items[position - 1], mark);
		return;
	}
	vec_push(&list->ran, *mark);
	map_put(&list->ran_positions, mark->vaddr, (void *)list->ran.count); /* NOLINT(performance-no-int-to-ptr) */
}

static void note_times(struct evidence *record)
{
	vec_each(mark, &record->marks) {
		int64_t last_ns = MAX(mark->first_ns, mark->last_ns);
		bool first = mark == record->marks.items;

		record->sampled.first_ns = first ? mark->first_ns : MIN(record->sampled.first_ns, mark->first_ns);
		record->sampled.by_ns = first ? last_ns : MIN(record->sampled.by_ns, last_ns);
		/* A window that ended before the last one did so before that began. */
		record->sampled.after_ns =
			MAX(record->sampled.after_ns,
			    last_ns < record->time_ns - NS_PER_SECOND / 1000 ? last_ns : mark->first_ns);
	}
}

/* A loss is noted once, and nothing says when the probe is back. So it lasts as long as its run. */
static void prolong_losses(struct evidence *record)
{
	int64_t end_ns = 0;

	vec_each(period, &record->periods)
		end_ns = MAX(end_ns, period->end_ns);
	vec_each(mark, &record->marks)
		if (!(mark->kinds & MARK_RAN))
			mark->last_ns = MAX(mark->last_ns, end_ns);
}

void evidence_list_add(struct evidence_list *list, struct evidence *record)
{
	prolong_losses(record);
	vec_each(mark, &record->marks)
		pool(list, mark);
	note_times(record);
	marks_clear(&record->marks);
	vec_push(list, *record);
	*record = (struct evidence){ 0 };
}

static int compare_records(const void *left, const void *right)
{
	const struct evidence *a = left, *b = right;

	return strcmp(a->host_id, b->host_id) ?: strcmp(a->host_name, b->host_name) ?: COMPARE(a->build, b->build) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->source, b->source);
}

void evidence_list_sort(struct evidence_list *list)
{
	vec_sort(list, compare_records);
}

void evidence_list_drop_marks(struct evidence_list *list)
{
	vec_each(record, list)
		vec_each(period, &record->periods)
			period->roster = NULL;
	map_each(slot, &list->rosters) {
		roster_clear(slot->value);
		free(slot->value);
	}
	map_each(slot, &list->site_tables) {
		sites_clear(slot->value);
		free(slot->value);
	}
	map_clear(&list->rosters);
	map_clear(&list->site_tables);
	map_clear(&list->ran_positions);
	map_clear(&list->lost_until);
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
