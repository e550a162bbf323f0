#include "store/evidence/rosters.h"

#include <inttypes.h>
#include <xxhash.h>

#include "store/evidence/sql.h"

static char *hash_of(const void *data, size_t size)
{
	XXH128_hash_t hash = XXH3_128bits(data, size);

	return xasprintf("%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

int64_t store_add_encoded_sites(struct store *store, struct cursor sites)
{
	CLEANUP(freep) char *hash = hash_of(sites.pos, sites.left);

	return sql_run(store, "SELECT id FROM site_table WHERE hash = ?1", sql_text(hash))
		       ?: sql_run(store, "INSERT INTO site_table (hash, sites) VALUES (?1, ?2) RETURNING id",
				  sql_text(hash), sql_blob(sites.pos, sites.left));
}

int64_t store_add_encoded_roster(struct store *store, int64_t sites_id, struct cursor armed, struct cursor refused)
{
	CLEANUP(bytes_clear) struct bytes contents = { 0 };

	sql_get_blob(store, sql_open(store, "SELECT hash FROM site_table WHERE id = ?1", sql_int(sites_id)), &contents);
	if (!contents.count)
		return 0;
	bytes_append(&contents, armed.pos, armed.left);
	bytes_append(&contents, refused.pos, refused.left);

	CLEANUP(freep) char *hash = hash_of(contents.items, contents.count);
	return sql_run(store, "SELECT id FROM roster WHERE hash = ?1", sql_text(hash))
		       ?: sql_run(store,
				  "INSERT INTO roster (hash, site_table_id, armed, refused) VALUES (?1, ?2, ?3, ?4) "
				  "RETURNING id",
				  sql_text(hash), sql_int(sites_id), sql_blob(armed.pos, armed.left),
				  sql_blob(refused.pos, refused.left));
}

int64_t store_add_roster(struct store *store, const struct roster *roster)
{
	CLEANUP(bytes_clear) struct bytes sites = { 0 };

	sites_encode(roster->sites, &sites);
	return store_add_encoded_roster(store, store_add_encoded_sites(store, cursor_over(sites.items, sites.count)),
					cursor_over(roster->armed.items, roster->armed.count),
					cursor_over(roster->refused.items, roster->refused.count));
}

static const struct sites *pool_sites(struct store *store, int64_t id, struct evidence_list *list)
{
	struct sites *sites = map_get(&list->site_tables, (uint64_t)id);

	if (sites)
		return sites;

	SQL_ROWS *row = sql_open(store, "SELECT sites FROM site_table WHERE id = ?1", sql_int(id));
	struct cursor encoded;

	sites = xcalloc(1, sizeof(*sites));
	map_put(&list->site_tables, (uint64_t)id, sites);
	store_require_sound(store, sql_read(store, row, encoded) && sites_decode(encoded, sites));
	return sites;
}

const struct roster *store_pool_roster(struct store *store, int64_t roster_id, struct evidence_list *list)
{
	struct roster *roster = map_get(&list->rosters, (uint64_t)roster_id);

	if (roster)
		return roster;

	SQL_ROWS *row =
		sql_open(store, "SELECT site_table_id, armed, refused FROM roster WHERE id = ?1", sql_int(roster_id));
	struct cursor armed, refused;
	int64_t sites_id;

	if (!store_require_sound(store, sql_read(store, row, sites_id, armed, refused)))
		return NULL;

	const struct sites *sites = pool_sites(store, sites_id, list);
	if (!store_require_sound(store, armed.left == bitmap_bytes(sites->count) && refused.left == armed.left))
		return NULL;
	roster = xcalloc(1, sizeof(*roster));
	roster->sites = sites;
	bytes_append(&roster->armed, armed.pos, armed.left);
	bytes_append(&roster->refused, refused.pos, refused.left);
	map_put(&list->rosters, (uint64_t)roster_id, roster);
	return roster;
}

bool store_drop_unused_rosters(struct store *store)
{
	if (!sql_run(store,
		     "DELETE FROM roster WHERE NOT EXISTS (SELECT 1 FROM watch_period WHERE roster_id = roster.id)"
		     " RETURNING 1"))
		return false;
	sql_run(store, "DELETE FROM site_table WHERE id NOT IN (SELECT site_table_id FROM roster)");
	return true;
}
