#include "store/evidence/watches.h"

#include "common/base/text/text.h"
#include "common/model/evidence.h"
#include "store/sql.h"

void store_add_watch(struct store *store, const char *path, int64_t time_ns)
{
	CLEANUP(freep) char *inert = text_inert(path);

	sql_run(store, "INSERT OR IGNORE INTO watch VALUES (?1, ?2)", sql_text(inert), sql_int(time_ns));
}

void store_remove_watch(struct store *store, const char *path)
{
	CLEANUP(freep) char *inert = text_inert(path);

	sql_run(store, "DELETE FROM watch WHERE path = ?1", sql_text(inert));
	sql_run(store, "DELETE FROM watch_setting WHERE path = ?1", sql_text(inert));
}

void store_list_watches(struct store *store, struct strings *paths)
{
	SQL_ROWS *row = sql_open(store, "SELECT path FROM watch ORDER BY added_ns, path");

	for (const char *path; sql_read(store, row, path);)
		vec_push(paths, text_unescape(path ?: ""));
}

struct strings store_list_target_files(struct store *store, const char *target)
{
	CLEANUP(freep) char *name = xasprintf("%s\n", target), *service = xasprintf("%s.service\n", target);
	SQL_ROWS *row = sql_open(store, SQL_TARGET_MEMBERS);
	struct strings paths = { 0 };

	for (const char *inert; sql_read(store, row, inert);) {
		CLEANUP(freep) char *member = text_unescape(inert);

		if (starts_with(member, name) || starts_with(member, service))
			vec_push(&paths, xstrdup(strchr(strchr(member, '\n'), '/') ?: ""));
	}
	return paths;
}

void store_put_watch_settings(struct store *store, const char *path, const struct watch_settings *settings)
{
	CLEANUP(freep) char *inert = text_inert(path);
	CLEANUP(freep) char *suspension = settings->suspension ? text_inert(settings->suspension) : NULL;

	sql_run(store, "INSERT OR REPLACE INTO watch_setting VALUES (?1, ?2, ?3, ?4)", sql_text(inert),
		sql_int(settings->unprotected), sql_text(suspension), sql_int(settings->lines));
}

struct watch_settings store_read_watch_settings(struct store *store, const char *path)
{
	CLEANUP(freep) char *inert = text_inert(path);
	SQL_ROWS *row = sql_open(store, "SELECT unprotected, suspension, lines FROM watch_setting WHERE path = ?1",
				 sql_text(inert));
	const char *suspension = NULL;
	bool unprotected = false, lines = false;

	sql_read(store, row, unprotected, suspension, lines);
	return (struct watch_settings){ unprotected, suspension && *suspension ? text_unescape(suspension) : NULL,
					lines };
}

void store_save_watches(struct store *store, struct saved_watches *saved)
{
	store_list_watches(store, &saved->listed);

	SQL_ROWS *row = sql_open(store, "SELECT path FROM watch_setting");
	for (const char *path; sql_read(store, row, path);)
		vec_push(&saved->with_settings, text_unescape(path ?: ""));
	vec_each(path, &saved->with_settings)
		vec_push(&saved->settings, store_read_watch_settings(store, *path));
}

void store_restore_watches(struct store *store, const struct saved_watches *saved)
{
	int64_t time_ns = clock_wall_ns();

	vec_each(path, &saved->listed)
		store_add_watch(store, *path, time_ns++);
	for (size_t i = 0; i < saved->settings.count; i++)
		store_put_watch_settings(store, saved->with_settings.items[i], &saved->settings.items[i]);
}

void saved_watches_clear(struct saved_watches *saved)
{
	strings_clear(&saved->listed);
	strings_clear(&saved->with_settings);
	vec_each(settings, &saved->settings)
		free(settings->suspension);
	vec_clear(&saved->settings);
}

struct last_watch store_last_watched_at(struct store *store, const char *path, int64_t origin_id)
{
	CLEANUP(freep) char *inert = text_inert(path);
	SQL_ROWS *row = sql_open(store,
				 "SELECT binary_id, run FROM binary_path JOIN evidence e USING (binary_id)"
				 " WHERE path = ?1 AND origin_id = ?2 AND source = ?3 ORDER BY e.id DESC LIMIT 1",
				 sql_text(inert), sql_int(origin_id), sql_int(EVIDENCE_PROBES));
	int64_t id, run;

	return sql_read(store, row, id, run) ? (struct last_watch){ id, run < FIRST_PROBE_RUN }
					     : (struct last_watch){ 0 };
}

void store_put_seen_starts(struct store *store, const struct start_marks *marks)
{
	sql_run(store, "DELETE FROM seen_start");
	vec_each(mark, marks)
		sql_run(store, "INSERT INTO seen_start VALUES (?1)", sql_uint(*mark));
}

void store_read_seen_starts(struct store *store, struct seen_starts *starts)
{
	SQL_ROWS *row = sql_open(store, "SELECT mark FROM seen_start");

	for (int64_t mark; sql_read(store, row, mark);)
		seen_starts_add(starts, (uint64_t)mark, NULL, 0);
	starts->changed = false;
}
