/* What the files that answer read.h share. */
#pragma once

#include "common/model/traits.h"
#include "store/counts/read.h"
#include "store/sql.h"

/*
 * Opens "SELECT <columns> FROM <the chunks under the filter> <rest>". The chunk is c, its partition u and its window w.
 * ?7 and ?8 are the ends of the period.
 */
sqlite3_stmt *store_open_chunks(struct store *store, const struct store_filter *filter, const char *columns,
				const char *rest);
/* Reads rows of a name and a count, and resets the statement. */
void store_read_tallies(struct store *store, sqlite3_stmt *statement, uint64_t tallies[TALLIES]);

/*
 * Whether a chunk's period is unknown. That is stored as 1, which is also a true period of events such as page faults.
 * It is not for a clock, for text whose traits lack the periods, or for BOLT's text, which has no traits and no times.
 */
#define PERIOD_IS_UNKNOWN                                                                                              \
	"CASE WHEN c.period != c.total THEN 0"                                                                         \
	" WHEN (SELECT name GLOB 'cpu-clock*' OR name GLOB 'task-clock*' FROM event WHERE id = u.event_id) THEN 1"     \
	" ELSE (SELECT kind = 'import' AND iif(instr(uuid, '-'), trim(substr(uuid, 74, 8), '0') = '',"                 \
	" w.end_ns = w.start_ns) FROM origin WHERE id = u.origin_id) END"
_Static_assert(1 + TRAITS_PREFIX_LENGTH + TRAIT_PERIODS * TRAIT_DIGITS == 74, "where the periods are in a UUID");

/* All that comes from branch records has one period, so that branches and ranges stay in step. */
static inline double assumed_period(const struct assumed_periods *assumed, enum count_kind kind)
{
	return (kind == COUNT_IP ? assumed->of_samples : assumed->of_branches) ?: 1;
}
