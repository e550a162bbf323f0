#include "store/evidence/losses.h"

#include "store/evidence/sql.h"

#define ADD_LOSS "INSERT INTO lost_evidence (stem, identity, origin_id, run, version, lost_ns)"
#define KEEP_THE_LATER                                                                                                 \
	" ON CONFLICT DO UPDATE SET version = max(version, excluded.version), lost_ns = max(lost_ns, "                 \
	"excluded.lost_ns)"

bool store_unite_loss(struct store *store, const struct loss *loss)
{
	return sql_run(store,
		       ADD_LOSS " VALUES (?1, ?2, ?3, ?4, ?5, ?6)" KEEP_THE_LATER
				" WHERE ?5 > version OR ?6 > lost_ns RETURNING 1",
		       sql_text(loss->stem), sql_text(loss->identity), sql_int(loss->origin_id), sql_int(loss->run),
		       sql_int(loss->version), sql_int(loss->lost_ns));
}

/* When any build of the binary's program was last watched, or 0. A wrong clock may have put that in the future. */
static int64_t last_watched_ns(struct store *store, int64_t binary_id)
{
	return sql_run(
		store,
		SQL_WITH_FAMILY("?1") " SELECT max(end_ns) FROM evidence e JOIN watch_period ON evidence_id = e.id"
				      " WHERE binary_id IN " SQL_FAMILY_BUILDS,
		sql_int(binary_id));
}

void store_note_lost_binary(struct store *store, int64_t binary_id, int64_t now_ns)
{
	int64_t watched_ns = last_watched_ns(store, binary_id);

	sql_run(store,
		ADD_LOSS " SELECT stem, identity, origin_id, run, version, ?2 FROM binary b"
			 " JOIN evidence e ON e.binary_id = b.id JOIN (SELECT DISTINCT " SQL_STEM
			 " AS stem FROM binary_path"
			 " WHERE binary_id = ?1) WHERE b.id = ?1 AND " SQL_STANDS KEEP_THE_LATER,
		sql_int(binary_id), sql_int(MAX(now_ns, watched_ns)));
}

void store_note_lost_counts(struct store *store, int64_t binary_id, int64_t origin_id, int64_t now_ns)
{
	int64_t watched_ns = last_watched_ns(store, binary_id);

	if (watched_ns)
		sql_run(store,
			ADD_LOSS " SELECT DISTINCT " SQL_STEM ", (SELECT identity FROM binary WHERE id = ?1),"
				 " ?2, ?3, 1, ?4 FROM binary_path WHERE binary_id = ?1" KEEP_THE_LATER,
			sql_int(binary_id), sql_int(origin_id), sql_int(RUN_WITHOUT_EVIDENCE),
			sql_int(MAX(now_ns, watched_ns)));
}

void store_note_unstored(struct store *store, const struct unstored *unstored, int64_t origin_id, int64_t now_ns)
{
	if (unstored->build_count <= UNSTORED_BUILDS) {
		for (size_t i = 0; i < unstored->build_count; i++)
			store_note_lost_counts(store, unstored->builds[i], origin_id, now_ns);
		return;
	}

	SQL_ROWS *row = sql_open(store, "SELECT DISTINCT binary_id FROM evidence WHERE source = " SQL_PROBES
					" AND origin_id IN (SELECT id FROM origin WHERE own)");
	for (int64_t id; sql_read(store, row, id);)
		store_note_lost_counts(store, id, origin_id, now_ns);
}

void store_pool_losses(struct store *store, int64_t binary_id, const char *host, struct evidence_list *list)
{
	if (!sql_run(store, "SELECT 1 FROM lost_evidence LIMIT 1"))
		return;

	/* clang-format off */
	SQL_ROWS *row = sql_open(store, SQL_WITH_FAMILY("?1")
		" SELECT host_id, host_name, max(lost_ns, 0) FROM lost_evidence l JOIN origin o ON o.id = l.origin_id"
		" WHERE stem IN family AND (?2 IS NULL OR o.id IN " SQL_ORIGINS_OF("?2") ") AND NOT EXISTS (SELECT 1"
		" FROM binary b JOIN evidence e ON e.binary_id = b.id WHERE b.identity = l.identity AND e.origin_id = o.id"
		" AND e.run = l.run AND max(e.version, e.withdrawn) >= l.version) ORDER BY lost_ns DESC, 1, 2 LIMIT 1",
		sql_int(binary_id), sql_text(host));
	/* clang-format on */
	const char *host_id, *host_name;
	int64_t lost_ns;

	if (!sql_read(store, row, host_id, host_name, lost_ns))
		return;

	struct evidence record = { EVIDENCE_PROBES, xstrdup(host_id), xstrdup(host_name), lost_ns };
	vec_push(&record.periods, { lost_ns, lost_ns, WATCH_FORGOTTEN });
	evidence_list_add(list, &record);
}
