#include "store/counts/programs.h"

#include "store/sql.h"

struct row_ids store_sampled_programs(struct store *store)
{
	return sql_list_ids(store, "SELECT id FROM binary b WHERE kind = 'file'"
				   " AND EXISTS (SELECT 1 FROM layout WHERE binary_id = b.id)"
				   " AND (EXISTS (SELECT 1 FROM merge_unit WHERE binary_id = b.id)"
				   " OR EXISTS (SELECT 1 FROM evidence WHERE binary_id = b.id)) ORDER BY identity");
}

struct row_ids store_process_programs(struct store *store, const struct store_filter *filter)
{
	/* A program that no sample fell into may be known to its process only by its path. */
	/* clang-format off */
	return sql_list_ids(store,
		"WITH chosen AS (SELECT DISTINCT executable, executable_id FROM process"
		" WHERE (?1 IS NULL OR id IN " SQL_IDS("?1") ") AND (?2 IS NULL OR unit IN (?2, ?2 || '.service', ?2 || '.scope'))"
		" AND (?3 IS NULL OR instr(cgroup || '/', rtrim(?3, '/') || '/') = 1) AND (?4 IS NULL OR comm = ?4)"
		" AND (?5 IS NULL OR origin_id IN (SELECT id FROM origin WHERE ?5 IN (host_id, host_name))))"
		" SELECT executable_id FROM chosen WHERE executable_id IS NOT NULL UNION SELECT binary_id"
		" FROM binary_path WHERE path IN (SELECT executable FROM chosen WHERE executable_id IS NULL)",
		sql_ids(filter->processes), sql_text(filter->unit), sql_text(filter->cgroup), sql_text(filter->comm),
		sql_text(filter->host));
	/* clang-format on */
}

bool store_is_own_host(struct store *store, const char *host)
{
	return sql_run(store, "SELECT 1 FROM origin WHERE own AND kind = 'live' AND ?1 IN (host_id, host_name)",
		       sql_text(host));
}
