#include "analysis/coverage/time/disuse.h"

/* True if it was armed in the times asked for. */
static bool add_record(struct disuse *disuse, const struct evidence *record, struct time_span asked,
		       struct stretch *last_start)
{
	struct stretch stretch = { 0 };
	bool is_within = false;

	vec_each(period, &record->periods) {
		if (period->state != WATCH_ARMED || !period->roster)
			continue;
		if (!stretch.roster || period->start_ns % NS_PER_DAY)
			stretch.start_ns = period->start_ns;
		stretch.roster = period->roster;
		stretch.end_ns = period->end_ns;
		if (period->starts)
			*last_start = stretch;
		if (period->end_ns <= asked.since_ns || (asked.until_ns && period->start_ns >= asked.until_ns))
			continue;
		is_within = true;
		disuse->since_ns = MIN(disuse->since_ns, stretch.start_ns);
		map_put(&disuse->rosters, (uintptr_t)period->roster, (void *)period->roster);
	}
	return is_within;
}

struct disuse disuse_of(const struct evidence_list *evidence, const struct watch_gaps *gaps)
{
	struct disuse disuse = { gaps->counted.since_ns > gaps->asked.since_ns ? 0 : gaps->asked.since_ns,
				 &evidence->lost_until };
	struct stretch last_start = { 0 };
	bool is_within = false;

	vec_each(record, evidence) {
		if (disuse.since_ns && record->source == EVIDENCE_PROBES)
			is_within |= add_record(&disuse, record, gaps->asked, &last_start);
		if (record != vec_last(evidence) && streq(record->host_id, record[1].host_id))
			continue;
		if (is_within && last_start.roster)
			vec_push(&disuse.starts, last_start);
		last_start = (struct stretch){ 0 };
		is_within = false;
	}
	return disuse;
}

void disuse_clear(struct disuse *disuse)
{
	map_clear(&disuse->rosters);
	vec_clear(&disuse->starts);
}

static bool has_probe(const struct roster *roster, uint64_t vaddr)
{
	const size_t above = vec_upper_bound(roster->sites, vaddr, vaddr);
	const struct site *site = above ? &roster->sites->items[above - 1] : NULL;

	return site && site->vaddr == vaddr && site->kind == SITE_ENTRY && bitmap_get(&roster->armed, above - 1);
}

bool disuse_holds(const struct disuse *disuse, const struct verdict *verdict, uint64_t vaddr)
{
	/* The times of marks are rounded down. */
	const int64_t last_ns = time_add(verdict->last_ns, NS_PER_MS);

	if ((verdict->kinds & (MARK_LATER | MARK_AT_EXIT | MARK_INSTRUMENTATION)) != MARK_LATER ||
	    last_ns > disuse->since_ns || !disuse->starts.count)
		return false;
	if ((intptr_t)map_get(disuse->lost_until, vaddr) > disuse->since_ns - NS_PER_MS)
		return false;
	map_each(slot, &disuse->rosters)
		if (!has_probe(slot->value, vaddr))
			return false;
	vec_each(start, &disuse->starts)
		if (!has_probe(start->roster, vaddr) ||
		    (last_ns > start->start_ns && verdict->first_ns <= start->end_ns))
			return false;
	return true;
}
