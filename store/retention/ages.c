#include "store/retention/ages.h"

#include "store/sql.h"

#define HOUR (3600 * NS_PER_SECOND)
#define STEP_ROWS 20000
/* Stored times are kept below this, so that no sum of them overflows. It is in the year 2116. */
#define LATEST_NS (INT64_MAX / 2)

static void load(struct store *store, int64_t monotonic_ns, int64_t wall_ns)
{
	SQL_ROWS *row = sql_open(store, "SELECT now_ns, offset_ns, settled_ns, trial_end_ns, lead_ns FROM age_clock");
	struct age_clock *clock = &store->age_clock;
	int64_t *times[] = { &clock->now_ns, &clock->offset_ns, &clock->settled_ns, &clock->trial_end_ns,
			     &clock->lead_ns };

	*clock = (struct age_clock){ wall_ns, .settled_ns = wall_ns + CLOCK_TRIAL_NS };
	if (sql_read(store, row, clock->now_ns, clock->offset_ns, clock->settled_ns, clock->trial_end_ns,
		     clock->lead_ns)) {
		for (size_t i = 0; i < ARRAY_SIZE(times); i++)
			*times[i] = MIN(MAX(*times[i], -LATEST_NS / 2), LATEST_NS);
		clock->saved_ns = clock->now_ns;
	}
	clock->monotonic_ns = monotonic_ns;
	clock->loaded = !store->failure.code;
}

/*
 * A wall clock that leads by an hour or more is believed only after a trial, and only by the least lead that it had
 * during that time. A further step thus gets a trial of its own.
 */
static void try_lead(struct age_clock *clock, int64_t lead_ns)
{
	if (lead_ns < HOUR) {
		clock->trial_end_ns = clock->lead_ns = 0;
		return;
	}
	clock->lead_ns = clock->trial_end_ns ? MIN(clock->lead_ns, lead_ns) : lead_ns;
	clock->trial_end_ns = clock->trial_end_ns ?: clock->now_ns + CLOCK_TRIAL_NS;
}

struct store_time store_tick(struct store *store, int64_t monotonic_ns, int64_t wall_ns)
{
	struct age_clock *clock = &store->age_clock;

	if (!clock->loaded)
		load(store, monotonic_ns, wall_ns);

	/* After a longer silence we were frozen, or a virtual machine's clocks have jumped together. */
	const int64_t elapsed_ns = monotonic_ns - clock->monotonic_ns;
	const int64_t ran_ns = elapsed_ns < 0 || elapsed_ns > HOUR ? 0 : elapsed_ns;

	clock->monotonic_ns = monotonic_ns;
	clock->now_ns += ran_ns;
	/* The first date that a database saw has had no trial, so a step forwards may be its correction. */
	if (clock->now_ns < clock->settled_ns)
		clock->offset_ns = MAX(clock->offset_ns, wall_ns - clock->now_ns);
	clock->uncounted_ns = MAX(wall_ns - clock->offset_ns - clock->now_ns, 0);
	try_lead(clock, clock->uncounted_ns);
	return (struct store_time){ clock->now_ns, wall_ns, ran_ns };
}

int64_t store_uncounted_ns(const struct store *store)
{
	return store->age_clock.uncounted_ns;
}

static void save(struct store *store)
{
	struct age_clock *clock = &store->age_clock;

	sql_run(store, "INSERT OR REPLACE INTO age_clock VALUES (1, ?1, ?2, ?3, ?4, ?5)", sql_int(clock->now_ns),
		sql_int(clock->offset_ns), sql_int(clock->settled_ns), sql_int(clock->trial_end_ns),
		sql_int(clock->lead_ns));
	clock->saved_ns = clock->now_ns;
}

/*
 * A row gets older by the part of the lead, ?1, that came after it. Its date tells which part that is. If the date was
 * behind the clocks when the row came, it tells nothing, and the row stays as young as it is.
 */
#define LEAD_OF(date) "(" date " - ?2 - age_from_ns)"
#define MAKE_OLDER(table, date)                                                                                        \
	"UPDATE " table                                                                                                \
	" SET age_from_ns = age_from_ns - ?1 + max(" LEAD_OF(date) ", 0)"                                              \
								   " WHERE " LEAD_OF(date) " BETWEEN -?3 AND ?1"
#define IMPORTS "(SELECT id FROM origin WHERE kind = 'import')"

bool store_end_clock_trial(struct store *store)
{
	static const char *const statements[] = {
		MAKE_OLDER("merge_unit", "(day + 1) * 86400000000000") " AND origin_id NOT IN " IMPORTS,
		MAKE_OLDER("time_window", "end_ns"),
		MAKE_OLDER("report", "computed_ns"),
	};
	struct age_clock *clock = &store->age_clock;

	if (store->failure.code || !clock->trial_end_ns || clock->now_ns < clock->trial_end_ns)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		sql_run(store, statements[i], sql_int(clock->lead_ns), sql_int(clock->offset_ns), sql_int(HOUR));
	/* If the transaction fails, history is only kept for longer. */
	clock->offset_ns += clock->lead_ns;
	clock->uncounted_ns -= clock->lead_ns;
	clock->trial_end_ns = clock->lead_ns = 0;
	save(store);
	return true;
}

#define UNDATED(table) " WHERE rowid IN (SELECT rowid FROM " table " WHERE age_from_ns IS NULL LIMIT ?5) RETURNING 1"

int64_t store_date_arrivals(struct store *store, struct store_time now)
{
	/* A partition of today may grow until midnight, ?4, and ages from then. The parts of an import age together. */
	static const char *const statements[] = {
		"UPDATE merge_unit SET age_from_ns = ?4 WHERE origin_id IN (SELECT origin_id FROM merge_unit"
		" WHERE age_from_ns IS NULL AND origin_id IN " IMPORTS ") RETURNING 1",
		"UPDATE merge_unit SET age_from_ns = iif(day >= ?2 / 86400000000000, ?4, ?1)" UNDATED("merge_unit"),
		"UPDATE time_window SET age_from_ns = ?1 - iif(?2 - end_ns BETWEEN 0 AND ?3, ?2 - end_ns, 0)" UNDATED(
			"time_window"),
		"UPDATE report SET age_from_ns = ?1" UNDATED("report"),
	};
	const int64_t midnight_ns = now.age_ns + NS_PER_DAY - now.wall_ns % NS_PER_DAY;
	int64_t dated = 0;

	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		dated += sql_run(store, statements[i], sql_int(now.age_ns), sql_int(now.wall_ns), sql_int(now.ran_ns),
				 sql_int(midnight_ns), sql_int(STEP_ROWS));
	/* An idle daemon writes seldom. Running time that a stop loses comes back as a lead of the wall clock. */
	if (store->age_clock.loaded && (dated || store->age_clock.now_ns - store->age_clock.saved_ns >= HOUR))
		save(store);
	return dated;
}
