/* Names the items and gives them versions. */
#include "store/fleet/outbox.h"

#include "store/evidence/sql.h"
#include "store/evidence/surveys.h"

/* As in a merge: root's symbol table, the better kind of names, the lower user id, the longer blob. 3 is NAMES_SYMTAB.
 */
#define LAYOUT_RANK "((owner_uid = 0 AND names = 3) << 61) + ((names + 1) << 58) + " OWNER_RANK
#define OWNER_RANK "((~(owner_uid + 1) & 0xffffffff) << 26) + min(length(data), 0x3ffffff)"
/* The order of store_merge_survey(). Without a grade it is what the first release sent. */
#define SURVEY_VERSION                                                                                                 \
	"iif(survey_rank(data) >> 32, (1 << 62) + ((~(owner_uid + 1) & 0xffffffff) << 30) + (survey_rank(data) >> "    \
	"32), " OWNER_RANK ")"
#define ON_HOST "(?2 IS NULL OR ?2 IN (o.host_id, o.host_name))"
#define OF_WITNESS "(?2 IS NULL OR +origin_id IN " SQL_ORIGINS_OF("?2") ")"
#define USED_ROSTERS                                                                                                   \
	" FROM evidence e JOIN watch_period ON evidence_id = e.id JOIN roster r ON r.id = roster_id"                   \
	" JOIN site_table s ON s.id = site_table_id WHERE binary_id = ?1 AND " OF_WITNESS

/*
 * Each gives id, origin, name, version and day, for the binary ?1, the host ?2 and the days from ?3. Hosts
 * cannot count versions of what they share, so a rank stands in.
 */
static const char *const listings[OUTBOX_TABLES] = {
	[OUTBOX_BINARIES] = "SELECT 0, '', identity || ' binary', ifnull(" LAYOUT_RANK ", 0), 0"
			    " FROM binary b LEFT JOIN layout ON binary_id = b.id WHERE b.id = ?1",
	[OUTBOX_PATHS] = "SELECT row_number() OVER (ORDER BY p.path) - 1, '', identity || ' path ' || p.path, 0, 0"
			 " FROM binary b JOIN binary_path p ON binary_id = b.id WHERE b.id = ?1",
	[OUTBOX_SURVEYS] = "SELECT 0, '', identity || ' survey', " SURVEY_VERSION ", 0"
			   " FROM binary b JOIN survey ON binary_id = b.id WHERE b.id = ?1",
	[OUTBOX_SITES] = "SELECT DISTINCT s.id, '', s.hash || ' sites', 0, 0" USED_ROSTERS,
	[OUTBOX_ROSTERS] = "SELECT DISTINCT r.id, '', r.hash || ' roster', 0, 0" USED_ROSTERS,
	[OUTBOX_LOSSES] =
		"SELECT l.id, uuid, identity || ' loss ' || run || ' ' || stem, lost_ns, 0 FROM lost_evidence l"
		" JOIN origin o ON o.id = origin_id WHERE " OF_WITNESS " AND stem IN (SELECT " SQL_STEM
		" FROM binary_path WHERE binary_id = ?1)",
	[OUTBOX_WITHDRAWALS] = "SELECT e.id, uuid, identity || ' withdrawal ' || source || ' ' || run, withdrawn, 0"
			       " FROM evidence e JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id"
			       " WHERE binary_id = ?1 AND withdrawn AND " OF_WITNESS,
	[OUTBOX_COUNTS] = "SELECT u.id, " OUTBOX_LINE ", day || ' ' || identity || ' ' || e.name, version, day"
			  " FROM merge_unit u JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id"
			  " JOIN event e ON e.id = event_id WHERE binary_id = ?1 AND day >= ?3 AND " ON_HOST,
};

void outbox_items_clear(struct outbox_items *items)
{
	vec_each(item, items) {
		free(item->origin);
		free(item->name);
	}
	vec_clear(items);
}

int64_t store_next_binary(struct store *store, int64_t after_id)
{
	return sql_run(store, "SELECT min(id) FROM binary WHERE id > ?1", sql_int(after_id));
}

static void list_table(struct store *store, const struct store_filter *filter, enum outbox_table table,
		       struct outbox_items *items)
{
	SQL_ROWS *row = sql_open(store, listings[table], sql_int(filter->binary_id), sql_text(filter->host),
				 sql_int(filter->since_ns / NS_PER_DAY));

	while (sql_next(store, row))
		vec_push(items, { filter->binary_id, table, sqlite3_column_int64(row, 0),
				  xstrdup(sql_column_text(row, 1)), xstrdup(sql_column_text(row, 2)),
				  sql_column_count(row, 3), (uint16_t)MIN(sql_column_count(row, 4), UINT16_MAX) });
}

static int compare_items(const void *left, const void *right)
{
	const struct outbox_item *a = left, *b = right;

	return COMPARE(a->table, b->table) ?: COMPARE(a->id, b->id);
}

void store_list_outbox(struct store *store, const struct store_filter *filter, struct outbox_items *ret)
{
	*ret = (struct outbox_items){ 0 };
	list_table(store, filter, OUTBOX_COUNTS, ret);
	list_table(store, filter, OUTBOX_WITHDRAWALS, ret);
	outbox_list_evidence(store, filter, ret);
	for (enum outbox_table table = 0; ret->count && table < OUTBOX_EVIDENCE; table++)
		list_table(store, filter, table, ret);
	vec_sort(ret, compare_items);
}
