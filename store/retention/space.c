#include "store/retention/space.h"

#include "store/sql.h"

int64_t store_free_bytes(struct store *store)
{
	return sql_run(store, "PRAGMA freelist_count") * sql_run(store, "PRAGMA page_size");
}

int64_t store_used_bytes(struct store *store)
{
	return sql_run(store, "PRAGMA page_count") * sql_run(store, "PRAGMA page_size") - store_free_bytes(store);
}

int64_t store_shrink(struct store *store)
{
	int64_t before = store_free_bytes(store);

	sql_run(store, "PRAGMA incremental_vacuum(512)");
	return before - store_free_bytes(store);
}

void store_truncate_log(struct store *store)
{
	pthread_mutex_lock(&store->mutex);
	sqlite3_busy_timeout(store->db, 0);
	if (store_check_thread(store))
		sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	pthread_mutex_unlock(&store->mutex);
}

void store_add_cost(struct store *store, const char *name, int64_t count)
{
	if (count > 0)
		sql_run(store,
			"INSERT INTO cap_cost VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count_add(count, ?2)",
			sql_text(name), sql_int(count));
}

int64_t store_read_cost(struct store *store, const char *name)
{
	return sql_run(store, "SELECT count FROM cap_cost WHERE name = ?1", sql_text(name));
}
