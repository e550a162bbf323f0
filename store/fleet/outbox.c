/* Names the items and gives them versions. */
#include "store/fleet/outbox.h"

#include "common/base/compare.h"
#include "store/evidence/evidence.h"
#include "store/evidence/sightings.h"
#include "store/evidence/sql.h"

/* As in a merge: root's symbol table (3), the better kind of names, the lower user id, the longer blob. */
#define LAYOUT_RANK "((owner_uid = 0 AND names = 3) << 61) + ((names + 1) << 58) + " OWNER_RANK
#define OWNER_RANK "((~(owner_uid + 1) & 0xffffffff) << 26) + min(length(data), 0x3ffffff)"
/* As in a merge. A survey without a grade gets the version that release 0.1.0 sent. */
#define SURVEY_VERSION                                                                                                 \
	"iif(survey_rank(data) >> 32, (1 << 62) + ((~(owner_uid + 1) & 0xffffffff) << 30) + (survey_rank(data) >> "    \
	"32), " OWNER_RANK ")"
#define ON_HOST "(?2 IS NULL OR ?2 IN (o.host_id, o.host_name))"
#define OF_HOST_ID "(?2 IS NULL OR +origin_id IN " SQL_ORIGINS_OF("?2") ")"
#define USED_ROSTERS                                                                                                   \
	" FROM evidence e JOIN watch_period ON evidence_id = e.id JOIN roster r ON r.id = roster_id"                   \
	" JOIN site_table s ON s.id = site_table_id WHERE binary_id = ?1 AND " OF_HOST_ID

/*
 * Each gives id, origin, name, version and day, for the binary ?1, the host ?2 and the days from ?3. Hosts have no
 * common counter for the rows that they share, so the version of such a row is its rank: the best one stays.
 */
static const char *const listings[FLEET_PUSHED_TABLES] = {
	[FLEET_BINARIES] = "SELECT 0, '', identity || ' binary', ifnull(" LAYOUT_RANK ", 0), 0"
			   " FROM binary b LEFT JOIN layout ON binary_id = b.id WHERE b.id = ?1",
	[FLEET_PATHS] = "SELECT row_number() OVER (ORDER BY p.path) - 1, '', identity || ' path ' || p.path, 0, 0"
			" FROM binary b JOIN binary_path p ON binary_id = b.id WHERE b.id = ?1",
	[FLEET_SURVEYS] = "SELECT 0, '', identity || ' survey', " SURVEY_VERSION ", 0"
			  " FROM binary b JOIN survey ON binary_id = b.id WHERE b.id = ?1",
	[FLEET_SITES] = "SELECT DISTINCT s.id, '', s.hash || ' sites', 0, 0" USED_ROSTERS,
	[FLEET_ROSTERS] = "SELECT DISTINCT r.id, '', r.hash || ' roster', 0, 0" USED_ROSTERS,
	[FLEET_LOSSES] =
		"SELECT l.id, uuid, identity || ' loss ' || run || ' ' || stem, lost_ns, 0 FROM lost_evidence l"
		" JOIN origin o ON o.id = origin_id WHERE " OF_HOST_ID " AND stem IN (SELECT " SQL_STEM
		" FROM binary_path WHERE binary_id = ?1)",
	[FLEET_WITHDRAWALS] = "SELECT e.id, uuid, identity || ' withdrawal ' || source || ' ' || run, withdrawn, 0"
			      " FROM evidence e JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id"
			      " WHERE binary_id = ?1 AND withdrawn AND " OF_HOST_ID,
	[FLEET_COUNTS] =
		"SELECT u.id, " OUTBOX_LINE ", day || ' ' || identity || ' ' || e.name, version, min(day, 65535)"
		" FROM merge_unit u JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id"
		" JOIN event e ON e.id = event_id WHERE binary_id = ?1 AND day >= ?3 AND " ON_HOST
		" AND (" SQL_HAS_COUNTS " OR EXISTS (SELECT 1 FROM tally WHERE unit_id = u.id))",
};

int64_t store_next_binary(struct store *store, int64_t after_id)
{
	return sql_run(store, "SELECT min(id) FROM binary WHERE id > ?1 AND id IS NOT " SQL_STACKS_BINARY,
		       sql_int(after_id));
}

static void list_table(struct store *store, const struct store_filter *filter, enum fleet_table_id table,
		       struct outbox_items *items)
{
	SQL_ROWS *row = sql_open(store, listings[table], sql_int(filter->binary_id), sql_text(filter->host),
				 sql_int(filter->since_ns / NS_PER_DAY));

	for (struct outbox_item item = { filter->binary_id, table };
	     sql_read_into(store, row, &items->texts, SQL_PLACES(item., id, origin, name, version, day));)
		vec_push(items, item);
}

static void add_record(struct store *store, const struct evidence_key *key, int64_t sighted_ns,
		       struct outbox_items *items)
{
	struct outbox_item item = { key->binary_id, FLEET_EVIDENCE,
				    (int64_t)((evidence_key_hash(key) + key->source) & COUNT_MAX), .key = *key };
	SQL_ROWS *row = sql_open(store,
				 "SELECT uuid, identity || ' run ' || ?3 || ' ' || ?4, max(ifnull(version, 0), ?5)"
				 " FROM origin o JOIN binary b LEFT JOIN evidence ON " THE_RECORD
				 " WHERE b.id = ?1 AND o.id = ?2",
				 KEY_VALUES(key), sql_int(sighted_ns));

	if (sql_read_into(store, row, &items->texts, SQL_PLACES(item., origin, name, version)))
		vec_push(items, item);
}

static void list_evidence(struct store *store, const struct store_filter *filter, struct outbox_items *items)
{
	CLEANUP(evidence_keys_clear)
	struct evidence_keys stored = store_list_evidence(store, filter->binary_id, filter->host);
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = { 0 };
	CLEANUP(map_clear) struct map sighted = { 0 };

	if (sql_run(store,
		    "SELECT 1 FROM binary b JOIN layout ON binary_id = b.id WHERE b.id = ?1 AND kind = 'file'"
		    " AND b.id NOT IN unreadable_layout",
		    sql_int(filter->binary_id)))
		runs = store_list_sighted_runs(store, filter->binary_id, filter->host);
	vec_each(run, &runs) {
		map_put(&sighted, evidence_key_hash(&run->key), run);
		add_record(store, &run->key, run->end_ns, items);
	}
	vec_each(key, &stored)
		if (key->source != EVIDENCE_SAMPLES || !map_get(&sighted, evidence_key_hash(key)))
			add_record(store, key, 0, items);
}

DEFINE_COMPARE_2(compare_items, struct outbox_item, table, id)

void store_list_outbox(struct store *store, const struct store_filter *filter, struct outbox_items *ret)
{
	*ret = (struct outbox_items){ 0 };
	list_table(store, filter, FLEET_COUNTS, ret);
	list_table(store, filter, FLEET_WITHDRAWALS, ret);
	list_evidence(store, filter, ret);
	for (enum fleet_table_id table = 0; ret->count && table < FLEET_EVIDENCE; table++)
		list_table(store, filter, table, ret);
	vec_sort(ret, compare_items);
}
