/* Tells which format a database has, and takes it through the steps to a later one. */
#include "store/schema/migrations.h"
#include "store/store.h"

int schema_read_format(struct store *store, struct error *err)
{
	int64_t application = sql_run(store, "PRAGMA application_id");
	int64_t format = sql_run(store, "PRAGMA user_version");
	int64_t objects = sql_run(store, "SELECT count(*) FROM sqlite_schema");

	if (store_check(store, err) < 0)
		return err->code;
	if (format < 0 || (application != APPLICATION_ID && (application || format || objects)))
		return error_set(err, -EMEDIUMTYPE, "%s is another program's database; give --db a file of profd's",
				 store->path);
	if (format > schema_version())
		return error_set(err, -EPROTONOSUPPORT,
				 "the database %s has format %d, and this release reads up to %u; upgrade profd",
				 store->path, (int)format, schema_version());
	store->format = (uint32_t)format;
	return 0;
}

static void run_steps(struct store *store, uint32_t format)
{
	CLEANUP(freep)
	char *mark = xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %u", APPLICATION_ID, format);

	for (const struct migration_step *step = migration_steps(format); step->sql || step->run; step++) {
		if (step->sql)
			sql_script(store, step->sql);
		else if (!store->failure.code)
			step->run(store);
	}
	sql_script(store, mark);
}

static int migrate(struct store *store, uint32_t format, struct error *err)
{
	/* profd has no triggers, so any that the file has are not ours to run. */
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_FKEY, 0, NULL);
	store_begin(store, STORE_WRITE);
	/* Another process may have got here first. */
	for (uint32_t done = (uint32_t)sql_run(store, "PRAGMA user_version"); done < format; done++)
		run_steps(store, done + 1);

	int r = store_end(store, err);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 1, NULL);
	return r;
}

int schema_prepare(struct store *store, uint32_t format, struct error *err)
{
	if (schema_read_format(store, err) < 0)
		return err->code;
	if (store->format >= format)
		return 0;

	/* In this order and before the first table, or SQLite ignores the first. There is nothing to lose yet. */
	if (!store->format)
		sql_script(store,
			   "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
	if (store_check(store, err) < 0)
		return err->code;
	if (migrate(store, format, err) < 0) {
		/* What was undone is still in the log, and may be what fills the disk. */
		if (err->code == -ENOSPC)
			sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
		return store->format ? error_prefix(err, "cannot go from format %u to %u, and nothing was changed",
						    store->format, format)
				     : err->code;
	}
	store->format = format;
	sql_script(store, "PRAGMA synchronous = NORMAL");
	return store_check(store, err);
}
