#include "store/origins.h"

#include "store/evidence/sql.h"

struct stored_origins store_read_origins(struct store *store)
{
	sqlite3_stmt *row =
		sql_open(store, "SELECT id, host_id, host_name, kind = 'import', own FROM origin ORDER BY 3, 4, 2");

	return sql_collect(store, row, stored_origins, id, host_id, host_name, is_recording, own);
}

struct row_ids store_evidence_origins(struct store *store, const struct store_filter *filter, int64_t binary_id)
{
	return sql_list_ids(store,
			    "SELECT DISTINCT origin_id FROM evidence WHERE binary_id = ?1"
			    " AND (?2 IS NULL OR origin_id IN " SQL_ORIGINS_OF("?2") ")",
			    sql_int(binary_id), sql_text(filter->host));
}
