#include "store/merge/absorb.h"

#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "store/evidence/rosters.h"
#include "store/evidence/surveys.h"
#include "store/merge/copier.h"
#include "store/merge/import_forms.h"
#include "store/merge/merge_imports.h"

struct absorbing {
	struct copier copier;
	struct map known_imports; /* the source's origins that we have already */
};

static void absorb_survey(struct absorbing *absorbing, int64_t their_id, int64_t id)
{
	SQL_ROWS *survey = sql_open(absorbing->copier.from, "SELECT owner_uid, data FROM survey WHERE binary_id = ?1",
				    sql_int(their_id));

	if (!sql_next(absorbing->copier.from, survey))
		return;

	struct sql_value data = sql_column(survey, 1);
	store_offer_survey(absorbing->copier.store, id, sqlite3_column_int64(survey, 0),
			   &(struct bytes){ (uint8_t *)data.data, (size_t)data.integer });
}

static void absorb_binary(struct absorbing *absorbing, int64_t their_id)
{
	struct store *store = absorbing->copier.store, *from = absorbing->copier.from;
	SQL_ROWS *path = sql_open(from, "SELECT path FROM binary_path WHERE binary_id = ?1", sql_int(their_id));
	SQL_ROWS *layout =
		sql_open(from, "SELECT names, owner_uid, data FROM layout WHERE binary_id = ?1", sql_int(their_id));
	int64_t id = copier_id(&absorbing->copier, PARENT_BINARY, their_id);

	while (sql_next(from, path))
		store_add_path(store, id, sql_column_text(path, 0));
	absorb_survey(absorbing, their_id, id);
	if (!sql_next(from, layout))
		return;

	struct sql_value data = sql_column(layout, 2);
	store_offer_layout(store, id, sqlite3_column_int(layout, 0), sqlite3_column_int64(layout, 1),
			   &(struct bytes){ (uint8_t *)data.data, (size_t)data.integer });
	absorbing->copier.sum->named_binaries += store_settle_binary(store, id, from);
}

/* A recording that we have adds nothing but files, whichever binaries it was bound to this time. */
static void absorb_binaries(struct absorbing *absorbing)
{
	SQL_ROWS *origin = sql_open(absorbing->copier.from, "SELECT id, uuid FROM origin WHERE kind = 'import'");
	SQL_ROWS *binary =
		sql_open(absorbing->copier.from, "SELECT b.id, l.binary_id, u.origin_id FROM binary b"
						 " LEFT JOIN layout l ON l.binary_id = b.id"
						 " LEFT JOIN merge_unit u ON u.binary_id = b.id GROUP BY 1, 3");

	while (sql_next(absorbing->copier.from, origin))
		if (store_has_origin(absorbing->copier.store, sql_column_text(origin, 1)))
			map_put(&absorbing->known_imports, sql_column_count(origin, 0), absorbing);
	while (sql_next(absorbing->copier.from, binary))
		if (!map_get(&absorbing->copier.ids[PARENT_BINARY], sql_column_count(binary, 0)) &&
		    (sql_column_count(binary, 1) || !map_get(&absorbing->known_imports, sql_column_count(binary, 2))))
			absorb_binary(absorbing, sqlite3_column_int64(binary, 0));
}

void store_absorb(struct store *store, struct store *from, struct absorbed *sum)
{
	struct absorbing absorbing = { { store, from, sum } };
	SQL_ROWS *partition = sql_open(from, "SELECT id, origin_id FROM merge_unit");
	SQL_ROWS *record = sql_open(from, "SELECT id FROM evidence");
	bool had_parts = sql_run(store, "SELECT 1 FROM origin WHERE NOT whole");

	absorb_binaries(&absorbing);
	while (!store->failure.code && sql_next(from, partition))
		if (!map_get(&absorbing.known_imports, sql_column_count(partition, 1)))
			copier_copy_partition(&absorbing.copier, sqlite3_column_int64(partition, 0));
	while (!store->failure.code && sql_next(from, record))
		copier_copy_record(&absorbing.copier, sqlite3_column_int64(record, 0));
	if (had_parts)
		store_reconcile_imports(store);
	else
		store_drop_lesser_forms(store);
	store_drop_unused_rosters(store);
	copier_finish(&absorbing.copier);
	map_clear(&absorbing.known_imports);
}
