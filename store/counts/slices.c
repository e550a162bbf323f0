#include "store/counts/slices.h"

#include "store/sql.h"

struct time_slices store_read_slices(struct store *store, int64_t since_ns, int64_t until_ns, size_t limit)
{
	SQL_ROWS *row = sql_open(
		store,
		"SELECT start_ns, max(start_ns, max(end_ns)) FROM time_window WHERE end_ns > ?1 AND start_ns < ?2"
		" AND start_ns > 0 GROUP BY 1 ORDER BY 1",
		sql_int(since_ns), sql_int(until_ns));
	struct time_slices slices = { 0 };
	int64_t width_ns = 0;

	for (int64_t start_ns, end_ns; sql_read(store, row, start_ns, end_ns);) {
		if (!slices.count)
			width_ns = (until_ns - start_ns) / (int64_t)limit + 1;
		if (!slices.count || start_ns - vec_last(&slices)->start_ns >= width_ns)
			vec_push(&slices, { .start_ns = start_ns });
		vec_last(&slices)->next_ns = start_ns + 1;
		vec_last(&slices)->end_ns = MAX(vec_last(&slices)->end_ns, end_ns);
	}
	return slices;
}
