#include "daemon/watch/ledger.h"

#define CLOCK_STEP_NS NS_PER_SECOND
#define START_UP_NS (60 * NS_PER_SECOND)
#define MAX_COPIES 16

int ledger_load(struct ledger *ledger, struct store *store, const struct evidence_key *key, struct error *err)
{
	CLEANUP(evidence_clear) struct evidence stored = { 0 };

	store_begin(store, STORE_READ);
	store_read_evidence(store, key, &stored);
	if (store_end(store, err) < 0)
		return err->code;
	*ledger = (struct ledger){ .key = *key,
				   .marks = stored.marks,
				   .began_ns = stored.time_ns ?: clock_wall_ns(),
				   .marks_changed = !stored.time_ns };
	stored.marks = (struct marks){ 0 };
	vec_each(period, &stored.periods) {
		ledger->latest_ns = MAX(ledger->latest_ns, period->end_ns);
		ledger->had_start |= period->starts > 0;
	}
	return 0;
}

void ledger_clear(struct ledger *ledger)
{
	marks_clear(&ledger->marks);
	watch_periods_clear(&ledger->periods);
	strings_clear(&ledger->copies);
}

void ledger_restart(struct ledger *ledger, struct moment now)
{
	ledger_clear(ledger);
	*ledger = (struct ledger){ .key = ledger->key, .began_ns = now.wall_ns, .restarted = true };
}

bool ledger_has_start(const struct ledger *ledger)
{
	return ledger->had_start || (ledger->periods.count && vec_last(&ledger->periods)->starts);
}

const struct mark *ledger_find(const struct ledger *ledger, uint64_t vaddr)
{
	const struct marks *marks = &ledger->marks;
	size_t above = vec_upper_bound(marks, vaddr, vaddr);

	return above && marks->items[above - 1].vaddr == vaddr ? &marks->items[above - 1] : NULL;
}

bool ledger_has_run(const struct ledger *ledger, uint64_t vaddr)
{
	const struct mark *mark = ledger_find(ledger, vaddr);

	return mark && mark->kinds & MARK_RAN;
}

void ledger_add_hits(struct ledger *ledger, const struct marks *hits)
{
	if (!hits->count)
		return;
	vec_each(hit, hits)
		vec_push(&ledger->marks, *hit);
	marks_normalize(&ledger->marks);
	ledger->marks_changed = true;
}

void ledger_arm(struct ledger *ledger, const struct marks *probed, struct moment now)
{
	/* If the clock went back, a new mark must still not seem to cover an earlier period. */
	int64_t armed_ns = now.wall_ns < ledger->latest_ns ? ledger->latest_ns + NS_PER_MS : now.wall_ns;
	struct marks marks = { 0 };

	vec_each(mark, &ledger->marks)
		if (mark->kinds & MARK_RAN)
			vec_push(&marks, *mark);
	vec_each(mark, probed) {
		const struct mark *old = ledger_find(ledger, mark->vaddr);

		vec_push(&marks,
			 { mark->vaddr, mark->kinds, old && old->kinds == mark->kinds ? old->first_ns : armed_ns });
	}
	marks_normalize(&marks);
	marks_clear(&ledger->marks);
	ledger->marks = marks;
	ledger->marks_changed = true;
	ledger_begin(ledger, WATCH_ARMED, now);
}

void ledger_begin(struct ledger *ledger, enum watch_state state, struct moment now)
{
	ledger->had_start = ledger_has_start(ledger);
	vec_push(&ledger->periods, { now.wall_ns, now.wall_ns, state });
	ledger->periods_changed = true;
	ledger->counted = now;
	ledger->latest_ns = MAX(ledger->latest_ns, now.wall_ns);
	ledger->settled_starts = ledger->settling_starts = 0;
	ledger->settling_ns = now.monotonic_ns;
}

/* Returns what of `loaded_ns` did not fit. */
static int64_t extend_to(struct ledger *ledger, int64_t wall_ns, int64_t loaded_ns)
{
	struct watch_period *period = vec_last(&ledger->periods);
	int64_t added_ns = MAX(wall_ns - period->end_ns, 0), fits_ns = MIN(loaded_ns, added_ns);

	period->end_ns += added_ns;
	period->loaded_ns += fits_ns;
	ledger->latest_ns = MAX(ledger->latest_ns, wall_ns);
	return loaded_ns - fits_ns;
}

void ledger_extend(struct ledger *ledger, struct moment now, int64_t loaded_ns, uint64_t starts)
{
	if (!ledger->periods.count || vec_last(&ledger->periods)->state == WATCH_OFF)
		return;

	enum watch_state state = vec_last(&ledger->periods)->state;
	int64_t elapsed_ns = now.monotonic_ns - ledger->counted.monotonic_ns;
	int64_t midnight_ns;

	if (llabs(now.wall_ns - ledger->counted.wall_ns - elapsed_ns) > CLOCK_STEP_NS) {
		ledger_begin(ledger, state, now);
	}
	while ((midnight_ns = (vec_last(&ledger->periods)->start_ns / NS_PER_DAY + 1) * NS_PER_DAY) <= now.wall_ns) {
		loaded_ns = extend_to(ledger, midnight_ns, loaded_ns);
		ledger_begin(ledger, state, (struct moment){ now.monotonic_ns, midnight_ns });
	}
	extend_to(ledger, now.wall_ns, loaded_ns);
	ledger->counted = now;

	struct watch_period *period = vec_last(&ledger->periods);
	period->starts += starts;
	ledger->periods_changed |= starts > 0;
	if (now.monotonic_ns - ledger->settling_ns >= START_UP_NS) {
		ledger->settled_starts = ledger->settling_starts;
		ledger->settling_starts = period->starts;
		ledger->settling_ns = now.monotonic_ns;
	}
}

void ledger_doubt_starts(struct ledger *ledger)
{
	if (ledger->periods.count)
		vec_last(&ledger->periods)->starts = ledger->settling_starts = ledger->settled_starts;
}

void ledger_add_copy(struct ledger *ledger, const char *path)
{
	vec_each(copy, &ledger->copies)
		if (streq(*copy, path))
			return;
	if (ledger->copies.count < MAX_COPIES)
		vec_push(&ledger->copies, xstrdup(path));
}

bool ledger_has_news(const struct ledger *ledger)
{
	return ledger->restarted || ledger->marks_changed || ledger->periods_changed || ledger->copies.count;
}

void ledger_write(const struct ledger *ledger, struct store *store)
{
	if (ledger->restarted)
		store_restart_evidence(store, ledger->key.binary_id, ledger->key.origin_id, ledger->began_ns);
	if (ledger->marks_changed)
		store_put_marks(store, &ledger->key, &ledger->marks, ledger->began_ns);
	vec_each(period, &ledger->periods)
		store_put_period(store, &ledger->key, period);
	vec_each(copy, &ledger->copies)
		store_add_copy(store, &ledger->key, *copy);
}

void ledger_written(struct ledger *ledger)
{
	ledger->restarted = ledger->marks_changed = ledger->periods_changed = false;
	strings_clear(&ledger->copies);
	if (!ledger->periods.count)
		return;
	ledger->periods.items[0] = *vec_last(&ledger->periods);
	ledger->periods.count = ledger->periods.items[0].state != WATCH_OFF;
}
