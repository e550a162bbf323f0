#include "analysis/coverage/time/cohorts.h"

/* `numbers` holds the positions of the cohorts, from 1. */
static void add_record(struct cohorts *cohorts, struct map *numbers, const struct evidence *record,
		       struct time_span span)
{
	CLEANUP(watch_periods_clear) struct watch_periods periods = watch_periods_within(record, span);

	vec_each(period, &periods) {
		if (!period->roster || period->state != WATCH_ARMED)
			continue;

		const bool is_partial = roster_is_share(period->roster) ||
					(record->source == EVIDENCE_PROBES && period->start_ns < span.divided_until_ns);
		const uint64_t key = (uintptr_t)period->roster + record->source + (is_partial ? EVIDENCE_SOURCES : 0);

		if (!map_get(numbers, key)) {
			vec_push(cohorts, { period->roster, record->source, is_partial });
			map_put(numbers, key, (void *)cohorts->count); /* NOLINT(performance-no-int-to-ptr) */
		}

		struct cohort *cohort = &cohorts->items[(uintptr_t)map_get(numbers, key) - 1];

		if (period->loaded_ns)
			vec_push(&cohort->loaded, *period);
	}
}

struct cohorts cohorts_of(const struct evidence_list *evidence, struct time_span span)
{
	CLEANUP(map_clear) struct map numbers = { 0 };
	struct cohorts cohorts = { 0 };

	vec_each(record, evidence)
		if (record->source != EVIDENCE_SAMPLES)
			add_record(&cohorts, &numbers, record, span);
	vec_each(cohort, &cohorts)
		cohort->time = watch_time_in(&cohort->loaded);
	return cohorts;
}

void cohorts_clear(struct cohorts *cohorts)
{
	vec_each(cohort, cohorts)
		vec_clear(&cohort->loaded);
	vec_clear(cohorts);
}
