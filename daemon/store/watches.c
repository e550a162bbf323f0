#include "daemon/store/watches.h"

#include "common/text.h"
#include "daemon/store/sql.h"

void store_add_watch(struct store *store, const char *path, int64_t time_ns)
{
	CLEANUP(freep) char *inert = text_inert(path);

	sql_run(store, "INSERT OR IGNORE INTO watch VALUES (?1, ?2)", sql_text(inert), sql_int(time_ns));
}

void store_remove_watch(struct store *store, const char *path)
{
	CLEANUP(freep) char *inert = text_inert(path);

	sql_run(store, "DELETE FROM watch WHERE path = ?1", sql_text(inert));
}

void store_list_watches(struct store *store, struct strings *paths)
{
	SQL_ROWS *row = sql_open(store, "SELECT path FROM watch ORDER BY added_ns, path");

	while (sql_next(store, row))
		vec_push(paths, text_unescape(sql_column_text(row, 0)));
}
