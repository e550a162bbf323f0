#include "store/merge/absorb.h"

#include "store/catalog.h"
#include "store/evidence/rosters.h"
#include "store/evidence/surveys.h"
#include "store/merge/copier.h"
#include "store/merge/import_forms.h"
#include "store/merge/merge_imports.h"

static void absorb_binary(struct copier *copier, int64_t their_id)
{
	struct store *store = copier->store, *from = copier->from;
	CLEANUP(strings_clear) struct strings paths = store_read_paths(from, their_id);
	SQL_ROWS *survey = sql_open(from, "SELECT owner_uid, data FROM survey WHERE binary_id = ?1", sql_int(their_id));
	SQL_ROWS *layout =
		sql_open(from, "SELECT names, owner_uid, data FROM layout WHERE binary_id = ?1", sql_int(their_id));
	int64_t id = copier_id(copier, PARENT_BINARY, their_id), names, owner_uid;
	struct cursor data;

	vec_each(path, &paths)
		store_add_path(store, id, *path);
	if (sql_read(from, survey, owner_uid, data))
		store_offer_survey(store, id, owner_uid, &(struct bytes){ (uint8_t *)data.pos, data.left });
	if (!sql_read(from, layout, names, owner_uid, data))
		return;
	store_offer_layout(store, id, (int)names, owner_uid, &(struct bytes){ (uint8_t *)data.pos, data.left });
	copier->sum->named_binaries += store_settle_binary(store, id, from);
}

void store_absorb(struct store *store, struct store *from, struct absorbed *sum)
{
	CLEANUP(copier_finish) struct copier copier = { store, from, sum };
	CLEANUP(map_clear) struct map known = { 0 }; /* the source's origins that we have already */
	SQL_ROWS *origin = sql_open(from, "SELECT id, uuid FROM origin WHERE kind = 'import'");
	SQL_ROWS *binary = sql_open(from, "SELECT b.id, l.binary_id, u.origin_id FROM binary b"
					  " LEFT JOIN layout l ON l.binary_id = b.id"
					  " LEFT JOIN merge_unit u ON u.binary_id = b.id GROUP BY 1, 3");
	SQL_ROWS *partition = sql_open(from, "SELECT u.id, origin_id, kind = 'anonymous' AND code_hash IS NOT NULL"
					     " FROM merge_unit u JOIN binary b ON b.id = binary_id ORDER BY u.id");
	SQL_ROWS *record = sql_open(from, "SELECT id FROM evidence");
	bool may_have_doubles = sql_run(store, "SELECT 1 FROM origin WHERE NOT whole");
	uint64_t origin_id;
	int64_t id;

	for (const char *uuid; sql_read(from, origin, origin_id, uuid);)
		if (store_has_origin(store, uuid))
			map_put(&known, origin_id, &known);
	/* A recording that we have adds nothing but files, whichever binaries it was bound to this time. */
	for (bool has_file; sql_read(from, binary, id, has_file, origin_id);)
		if (!map_get(&copier.ids[PARENT_BINARY], (uint64_t)id) && (has_file || !map_get(&known, origin_id)))
			absorb_binary(&copier, id);
	/* JIT samples are stored by name, so they get names only by being replaced. */
	for (bool is_jit; !store->failure.code && sql_read(from, partition, id, origin_id, is_jit);) {
		if (is_jit || !map_get(&known, origin_id))
			copier_copy_partition(&copier, id);
		may_have_doubles |= is_jit && map_get(&known, origin_id);
	}
	while (!store->failure.code && sql_read(from, record, id))
		copier_copy_record(&copier, id);
	if (may_have_doubles)
		store_reconcile_imports(store);
	else
		store_drop_lesser_forms(store);
	store_drop_unused_rosters(store);
}
