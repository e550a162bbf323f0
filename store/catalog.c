#include "store/catalog.h"

#include "common/base/text/text.h"
#include "store/sql.h"

#define MAX_BINARY_NAMES 4096

char *binary_identity(const char *build_id, const char *code_hash)
{
	/* A build-id may be of any length; the hash covers only code, so all of it must count. */
	if (strlen(build_id) > 128)
		return xasprintf("%.112s%016llx:%s", build_id,
				 (unsigned long long)hash_bytes(build_id, strlen(build_id)), code_hash);
	return xasprintf("%s:%s", build_id, code_hash);
}

const char *binary_kind_name(enum binary_kind kind)
{
	static const char *const names[BINARY_KINDS] = {
		[BINARY_FILE] = "file",
		[BINARY_KERNEL] = "kernel",
		[BINARY_ANONYMOUS] = "anonymous",
		[BINARY_UNMAPPED] = "unmapped",
	};

	return names[kind];
}

enum binary_kind binary_kind_named(const char *name)
{
	enum binary_kind kind = 0;

	while (kind < BINARY_KINDS && !streq(name, binary_kind_name(kind)))
		kind++;
	return kind;
}

int64_t store_add_own_origin(struct store *store, const char *host_id, const char *host_name)
{
	CLEANUP(freep) char *id_text = text_inert(host_id), *name = text_inert(host_name);
	int64_t id = sql_run(store, "SELECT min(id) FROM origin WHERE own AND (host_id, host_name) = (?1, ?2)",
			     sql_text(id_text), sql_text(name));

	return id ? id
		  : sql_run(store,
			    "INSERT INTO origin (uuid, kind, own, host_id, host_name, label)"
			    " VALUES (lower(hex(randomblob(16))), 'live', 1, ?1, ?2, '') RETURNING id",
			    sql_text(id_text), sql_text(name));
}

int64_t store_own_origin(struct store *store, const char *host_id, const char *host_name)
{
	CLEANUP(freep) char *id_text = text_inert(host_id), *name = text_inert(host_name);

	/* A database copied in a machine image must not go on under its UUID, and clones may differ only in name. */
	sql_run(store, "UPDATE origin SET own = 0 WHERE own AND (host_id, host_name) != (?1, ?2)", sql_text(id_text),
		sql_text(name));
	return store_add_own_origin(store, host_id, host_name);
}

bool store_is_summed(struct store *store)
{
	return sql_run(store, "SELECT 1 FROM origin WHERE kind = 'sum' LIMIT 1");
}

int64_t store_find_event(struct store *store, const char *name)
{
	return sql_run(store, "SELECT id FROM event WHERE name = ?1", sql_text(name));
}

int64_t store_event(struct store *store, const char *name)
{
	CLEANUP(freep) char *text = text_inert(name);
	int64_t id = store_find_event(store, text);

	return id ? id : sql_run(store, "INSERT INTO event (name) VALUES (?1) RETURNING id", sql_text(text));
}

int64_t store_find_binary(struct store *store, const char *identity)
{
	return sql_run(store, "SELECT id FROM binary WHERE identity = ?1", sql_text(identity));
}

int64_t store_add_binary(struct store *store, const struct binary_record *binary)
{
	CLEANUP(freep) char *path = text_inert(binary->path);
	int64_t id = store_find_binary(store, binary->identity);

	if (!id)
		id = sql_run(store,
			     "INSERT INTO binary (identity, kind, build_id, code_hash, path, added_ns)"
			     " VALUES (?1, ?2, ?3, ?4, ?5, ?6) RETURNING id",
			     sql_text(binary->identity), sql_text(binary_kind_name(binary->kind)),
			     sql_text(binary->build_id), sql_text(binary->code_hash), sql_text(path),
			     sql_int(clock_wall_ns()));
	store_add_path(store, id, binary->path);
	return id;
}

int64_t store_pseudo_binary(struct store *store, enum binary_kind kind)
{
	const char *name = kind == BINARY_ANONYMOUS ? "[anon]" : "[unmapped]";

	return store_add_binary(store, &(struct binary_record){ kind, name, "", NULL, name });
}

void store_add_path(struct store *store, int64_t binary_id, const char *path)
{
	CLEANUP(freep) char *text = text_inert(path);

	/*
	 * Limited, because a program that runs from a new temporary directory each time would add paths for ever. The
	 * builds of a program are found by file name, so a new one has room for much longer.
	 */
	sql_run(store,
		"INSERT OR IGNORE INTO binary_path SELECT ?1, path FROM (SELECT ?2 AS path)"
		" WHERE (SELECT count(*) FROM binary_path WHERE binary_id = ?1) < iif(" SQL_STEM " IN (SELECT " SQL_STEM
		" FROM binary_path WHERE binary_id = ?1), ?3, ?4)",
		sql_int(binary_id), sql_text(text), sql_int(MAX_BINARY_PATHS), sql_int(MAX_BINARY_NAMES));
}

enum layout_offer store_offer_layout(struct store *store, int64_t binary_id, int names, int64_t owner_uid,
				     const struct bytes *data)
{
	const struct sql_value *values =
		SQL_VALUES(sql_int(binary_id), sql_int(names), sql_int(owner_uid), sql_blob(data->items, data->count));

	if (sql_run_with(store,
			 "UPDATE layout SET names = ?2, owner_uid = ?3, data = ?4 WHERE binary_id = ?1 AND ?2 >= names"
			 " AND ?3 IN (owner_uid, 0) AND (data != ?4 OR owner_uid != ?3) RETURNING 1",
			 values))
		return LAYOUT_REPLACED;
	sql_run_with(store, "INSERT OR IGNORE INTO layout VALUES (?1, ?2, ?3, ?4)", values);
	return sql_run_with(store, "SELECT names = ?2 AND owner_uid = ?3 FROM layout WHERE binary_id = ?1", values)
		       ? LAYOUT_STORED
		       : LAYOUT_REFUSED;
}

char *store_identity_for(struct store *store, const char *identity, int names, int64_t owner_uid,
			 const struct bytes *layout)
{
	CLEANUP(freep) char *own = xasprintf("%s:%lld", identity, (long long)owner_uid);
	/* Two users' files share a binary only if one is root's, and has the same names or a better kind. */
	bool apart =
		store_find_binary(store, own) ||
		sql_run(store,
			"SELECT 1 FROM binary b JOIN layout ON binary_id = b.id WHERE identity = ?1 AND owner_uid != ?3"
			" AND NOT (owner_uid = 0 AND (data = ?4 OR names > ?2))"
			" AND NOT (?3 = 0 AND (data = ?4 OR ?2 > names))",
			sql_text(identity), sql_int(names), sql_int(owner_uid), sql_blob(layout->items, layout->count));

	return apart ? TAKE(own) : xstrdup(identity);
}

bool identity_has_code(const char *stored, const char *identity)
{
	size_t length = strlen(identity);

	return starts_with(stored, identity) && (!stored[length] || stored[length] == ':');
}

bool store_names_belong_to(struct store *store, const char *identity, int64_t owner_uid)
{
	return sql_run(store,
		       "SELECT 1 FROM binary b JOIN layout ON binary_id = b.id WHERE identity = ?1 AND owner_uid = ?2",
		       sql_text(identity), sql_int(owner_uid));
}

void store_prefer_path(struct store *store, int64_t binary_id, const char *path)
{
	CLEANUP(freep) char *text = text_inert(path);

	sql_run(store, "UPDATE binary SET path = ?2 WHERE id = ?1", sql_int(binary_id), sql_text(text));
}

void store_prefer_first_path(struct store *store, int64_t binary_id)
{
	sql_run(store,
		"UPDATE binary SET path = ifnull((SELECT min(path) FROM binary_path WHERE binary_id = ?1), path) WHERE "
		"id = ?1",
		sql_int(binary_id));
}
