#include "store/counts/timeline.h"

#include "store/sql.h"

int64_t store_place_window(struct store *store, int64_t own_id, struct window *window)
{
	SQL_ROWS *origin =
		sql_open(store,
			 "SELECT id, (SELECT max(end_ns) FROM time_window WHERE end_ns >= ?2 AND origin_id = o.id)"
			 " FROM origin o WHERE own AND (host_id, host_name) ="
			 " (SELECT host_id, host_name FROM origin WHERE id = ?1)"
			 " ORDER BY id != ?1, id",
			 sql_int(own_id), sql_int(window->end_ns));

	for (int64_t id, last_ns; sql_read(store, origin, id, last_ns);) {
		int64_t behind_ns = last_ns ? last_ns + 1 - window->end_ns : 0;

		if (behind_ns < NS_PER_SECOND) {
			window->start_ns += behind_ns;
			window->end_ns += behind_ns;
			return id;
		}
	}
	return sql_run(
		store,
		"INSERT INTO origin (uuid, kind, own, host_id, host_name, label) SELECT lower(hex(randomblob(16))),"
		" kind, own, host_id, host_name, label FROM origin WHERE id = ?1 RETURNING id",
		sql_int(own_id));
}
