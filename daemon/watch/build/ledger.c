#include "daemon/watch/build/ledger.h"

#include <sys/random.h>

#define CLOCK_STEP_NS NS_PER_SECOND
#define MAX_COPIES 16

void ledger_entries_clear(struct ledger_entries *entries)
{
	marks_clear(&entries->marks);
	watch_periods_clear(&entries->periods);
	strings_clear(&entries->copies);
}

static int64_t new_run(void)
{
	uint64_t bits = 0;

	TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0));
	return (int64_t)(bits >> 1) | FIRST_PROBE_RUN;
}

void ledger_init(struct ledger *ledger)
{
	*ledger = (struct ledger){ .entries.run = new_run() };
}

static void roster_free(struct roster *roster)
{
	struct sites *sites = (struct sites *)roster->sites;

	roster_clear(roster);
	sites_clear(sites);
	free(sites);
	free(roster);
}

/* Frees those that no period has. */
static void drop_reduced(struct ledger *ledger)
{
	size_t kept = 0;

	vec_each(roster, &ledger->reduced) {
		bool used = false;

		vec_each(period, &ledger->entries.periods)
			used |= period->roster == *roster;
		if (used) {
			ledger->reduced.items[kept++] = *roster;
		} else {
			roster_clear(*roster);
			free(*roster);
		}
	}
	ledger->reduced.count = kept;
}

static void drop_rosters(struct ledger *ledger)
{
	size_t kept = 0;

	drop_reduced(ledger);
	vec_each(roster, &ledger->rosters) {
		bool used = roster == vec_last(&ledger->rosters);

		vec_each(period, &ledger->entries.periods)
			used |= period->roster && period->roster->sites == (*roster)->sites;
		if (used)
			ledger->rosters.items[kept++] = *roster;
		else
			roster_free(*roster);
	}
	ledger->rosters.count = kept;
}

void ledger_clear(struct ledger *ledger)
{
	ledger_entries_clear(&ledger->entries);
	map_clear(&ledger->ran);
	map_clear(&ledger->lost);
	map_clear(&ledger->dormant);
	marks_clear(&ledger->early);
	marks_clear(&ledger->recent);
	drop_reduced(ledger);
	vec_clear(&ledger->reduced);
	vec_each(roster, &ledger->rosters)
		roster_free(*roster);
	vec_clear(&ledger->rosters);
}

void ledger_restart(struct ledger *ledger, struct moment now)
{
	ledger_entries_clear(&ledger->entries);
	ledger->entries = (struct ledger_entries){ .run = new_run(), .restarted_ns = now.wall_ns };
	map_clear(&ledger->ran);
	map_clear(&ledger->dormant);
	ledger->early.count = ledger->recent.count = 0;
	ledger->latest_ns = 0;
	ledger->waiting_starts = 0;
}

bool ledger_has_run(const struct ledger *ledger, uint64_t vaddr)
{
	return map_get(&ledger->ran, vaddr);
}

void ledger_add_mark(struct ledger *ledger, struct mark mark)
{
	if (!ledger_has_run(ledger, mark.vaddr) &&
	    !map_put(mark.kinds & MARK_RAN ? &ledger->ran : &ledger->lost, mark.vaddr, ledger))
		vec_push(&ledger->entries.marks, mark);
	if (mark.kinds & MARK_RAN)
		map_remove(&ledger->lost, mark.vaddr);
}

void ledger_add_run(struct ledger *ledger, struct mark mark)
{
	/* The roster may have been made before we heard of the hit, and the clock may have gone back. */
	mark.last_ns = MAX(mark.last_ns, ledger->armed_ns);
	vec_push(&ledger->entries.marks, mark);
	vec_push(mark.kinds & MARK_LATER ? &ledger->recent : &ledger->early, mark);
	map_put(&ledger->ran, mark.vaddr, ledger);
	map_remove(&ledger->lost, mark.vaddr);
	map_remove(&ledger->dormant, mark.vaddr);
}

void ledger_add_copy(struct ledger *ledger, const char *path)
{
	vec_each(copy, &ledger->entries.copies)
		if (streq(*copy, path))
			return;
	if (ledger->entries.copies.count < MAX_COPIES)
		vec_push(&ledger->entries.copies, xstrdup(path));
}

static bool same_bytes(const struct bytes *a, const struct bytes *b)
{
	return a->count == b->count && (!a->count || memcmp(a->items, b->items, a->count) == 0);
}

static bool same_roster(const struct roster *a, const struct roster *b)
{
	if (a->sites->count != b->sites->count || !same_bytes(&a->armed, &b->armed) ||
	    !same_bytes(&a->refused, &b->refused))
		return false;
	for (size_t i = 0; i < a->sites->count; i++)
		if (a->sites->items[i].vaddr != b->sites->items[i].vaddr ||
		    a->sites->items[i].kind != b->sites->items[i].kind)
			return false;
	return true;
}

void ledger_set_roster(struct ledger *ledger, struct roster *roster)
{
	struct roster *owned = xcalloc(1, sizeof(*owned));

	*owned = *roster;
	*roster = (struct roster){ 0 };
	map_clear(&ledger->lost);
	if (ledger->rosters.count && same_roster(*vec_last(&ledger->rosters), owned))
		roster_free(owned);
	else
		vec_push(&ledger->rosters, owned);
}

enum watch_state ledger_state(const struct ledger *ledger)
{
	return ledger->entries.periods.count ? vec_last(&ledger->entries.periods)->state : WATCH_ENDED;
}

/* The last one that was set, without the entries whose probes are lifted. */
static const struct roster *current_roster(struct ledger *ledger)
{
	const struct roster *full = *vec_last(&ledger->rosters);
	struct roster *reduced = NULL;

	for (size_t i = 0; ledger->ran.count && i < full->sites->count; i++) {
		const struct site *site = &full->sites->items[i];

		if (site->kind != SITE_ENTRY || !ledger_has_run(ledger, site->vaddr) ||
		    map_get(&ledger->dormant, site->vaddr))
			continue;
		if (!reduced) {
			reduced = xcalloc(1, sizeof(*reduced));
			reduced->sites = full->sites;
			bytes_append(&reduced->armed, full->armed.items, full->armed.count);
			bytes_append(&reduced->refused, full->refused.items, full->refused.count);
			vec_push(&ledger->reduced, reduced);
		}
		bitmap_unset(&reduced->armed, i);
	}
	return reduced ?: full;
}

/* `roster` is that of the period which this one continues, or NULL. */
static void open_period(struct ledger *ledger, enum watch_state state, struct moment now, const struct roster *roster)
{
	/* A period that voids earlier time must begin after all of that time, even if the clock has gone back. */
	const int64_t start_ns = watch_state_voids(state) ? MAX(now.wall_ns, ledger->latest_ns) : now.wall_ns;
	struct watch_period period = { start_ns, start_ns, state };

	if (ledger_state(ledger) != WATCH_ARMED && ledger_state(ledger) != WATCH_READER)
		ledger->sound_ns = now.tick_ns;
	if (state == WATCH_ARMED) {
		period.roster = roster ?: current_roster(ledger);
		ledger->armed_ns = roster ? ledger->armed_ns : start_ns;
		period.starts = ledger->waiting_starts;
		ledger->waiting_starts = 0;
	}
	vec_push(&ledger->entries.periods, period);
	ledger->entries.voids += watch_state_voids(state);
	ledger->periods_changed = true;
	ledger->counted = now;
	ledger->latest_ns = MAX(ledger->latest_ns, start_ns);
}

/* Returns what of `loaded_ns` did not fit. */
static int64_t extend_to(struct ledger *ledger, int64_t wall_ns, int64_t loaded_ns)
{
	struct watch_period *period = vec_last(&ledger->entries.periods);

	period->end_ns = MAX(period->end_ns, wall_ns);

	/* Time is proven after the fact, so some of it may lie before the last extension. */
	const int64_t fits_ns = MIN(loaded_ns, period->end_ns - period->start_ns - period->loaded_ns);
	period->loaded_ns += fits_ns;
	ledger->latest_ns = MAX(ledger->latest_ns, wall_ns);
	return loaded_ns - fits_ns;
}

void ledger_extend(struct ledger *ledger, struct moment now, struct ledger_progress progress)
{
	const struct watch_periods *periods = &ledger->entries.periods;
	const enum watch_state state = ledger_state(ledger);
	const int64_t elapsed_ns = now.tick_ns - ledger->counted.tick_ns;
	int64_t loaded_ns = state == WATCH_ARMED ? progress.loaded_ns : 0, midnight_ns;

	if (watch_state_is_marker(state))
		return;
	if (llabs(now.wall_ns - ledger->counted.wall_ns - elapsed_ns) > CLOCK_STEP_NS) {
		open_period(ledger, WATCH_ENDED, ledger->counted, NULL);
		open_period(ledger, state, (struct moment){ ledger->counted.tick_ns, now.wall_ns - elapsed_ns }, NULL);
	}
	while ((midnight_ns = (vec_last(periods)->start_ns / NS_PER_DAY + 1) * NS_PER_DAY) <= now.wall_ns) {
		const int64_t left_ns = extend_to(ledger, midnight_ns, loaded_ns);

		/* A run counts only in a period that has some of its time. */
		if (loaded_ns && !left_ns) {
			vec_last(periods)->starts += progress.starts;
			progress.starts = 0;
		}
		loaded_ns = left_ns;
		open_period(ledger, state, (struct moment){ now.tick_ns, midnight_ns }, vec_last(periods)->roster);
	}
	extend_to(ledger, now.wall_ns, loaded_ns);
	ledger->counted = now;

	struct watch_period *period = vec_last(periods);
	*(state == WATCH_ARMED ? &period->starts : &ledger->waiting_starts) += progress.starts;
	if (state == WATCH_UNSEEN_START)
		period->unseen_starts = MAX(period->unseen_starts, progress.unseen_starts);
	ledger->periods_changed |= progress.starts > 0;
}

void ledger_begin(struct ledger *ledger, enum watch_state state, struct moment now)
{
	ledger_extend(ledger, now, (struct ledger_progress){ 0 });
	open_period(ledger, state, now, NULL);
	ledger->voided |= watch_state_voids(state);
}

bool ledger_has_news(const struct ledger *ledger)
{
	const struct ledger_entries *entries = &ledger->entries;

	return entries->restarted_ns || entries->marks.count || ledger->periods_changed;
}

bool ledger_has_findings(const struct ledger *ledger)
{
	const struct ledger_entries *entries = &ledger->entries;

	return entries->restarted_ns || entries->marks.count || entries->voids;
}

struct ledger_entries ledger_copy_entries(struct ledger *ledger)
{
	const struct ledger_entries *entries = &ledger->entries;
	struct ledger_entries copy = { entries->run, entries->restarted_ns, .first_position = entries->first_position,
				       .voids = entries->voids };

	vec_each(mark, &entries->marks)
		vec_push(&copy.marks, *mark);
	vec_each(period, &entries->periods)
		vec_push(&copy.periods, *period);
	vec_each(path, &entries->copies)
		vec_push(&copy.copies, xstrdup(*path));
	ledger->periods_changed = false;
	return copy;
}

void ledger_settle(struct ledger *ledger, const struct ledger_entries *copy, bool stored)
{
	struct ledger_entries *entries = &ledger->entries;
	/* The last one may have gone on since. */
	const size_t final_periods = MAX(copy->periods.count, 1) - 1;

	ledger->periods_changed |= !stored;
	if (!stored || copy->run != entries->run)
		return;
	entries->restarted_ns = 0;
	entries->voids -= copy->voids;
	entries->first_position += (uint32_t)final_periods;
	vec_drop_first(&entries->periods, final_periods);
	drop_rosters(ledger);
	vec_drop_first(&entries->marks, copy->marks.count);
	if (!entries->marks.count)
		marks_clear(&entries->marks);
}
