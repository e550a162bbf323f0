#include "store/origins.h"

#include "store/evidence/sql.h"

void stored_origins_clear(struct stored_origins *origins)
{
	vec_each(origin, origins) {
		free(origin->host_id);
		free(origin->host_name);
	}
	vec_clear(origins);
}

struct stored_origins store_read_origins(struct store *store)
{
	SQL_ROWS *row =
		sql_open(store, "SELECT id, host_id, host_name, kind = 'import', own FROM origin ORDER BY 3, 4, 2");
	struct stored_origins origins = { 0 };

	while (sql_next(store, row))
		vec_push(&origins,
			 { sqlite3_column_int64(row, 0), xstrdup(sql_column_text(row, 1)),
			   xstrdup(sql_column_text(row, 2)), sqlite3_column_int(row, 3), sqlite3_column_int(row, 4) });
	return origins;
}

json_t *store_evidence_origins(struct store *store, const struct store_filter *filter, int64_t binary_id)
{
	return sql_rows_ids(store, sql_open(store,
					    "SELECT DISTINCT origin_id FROM evidence WHERE binary_id = ?1"
					    " AND (?2 IS NULL OR origin_id IN " SQL_ORIGINS_OF("?2") ")",
					    sql_int(binary_id), sql_text(filter->host)));
}
