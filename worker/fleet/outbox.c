/*
 * The worker's half of `profctl push`. `outbox` lists a page of items with their versions. The client asks its server
 * which of them it has, and `pack` then makes rows of the others on that page, up to a size.
 *
 * The database moves on between the two calls, so `pack` lists the page again, and is told what to leave out, not what
 * to take: whatever has appeared since goes along, and no row can arrive without the binary or roster that it needs.
 */
#include "store/fleet/outbox.h"

#include <inttypes.h>

#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "worker/coverage/evidence.h"
#include "worker/files.h"
#include "worker/select/selector.h"

#define PAGE_ITEMS 2000

/* Items are in the order of these. */
struct place {
	uint64_t binary_id, table, id;
};

struct walk {
	struct query *query;
	struct store_filter filter;
	struct map named; /* the builds of the programs that fit the selector's name; empty for all */
	struct place from;
	struct outbox_items items; /* of the filter's binary */
	size_t next;
};

struct batch {
	struct store *store;
	struct outbox_rows rows;
	int64_t updated_binary_id;
	struct map updated; /* struct marks, by evidence_key_hash() */
};

static int compare_places(struct place a, struct place b)
{
	return COMPARE(a.binary_id, b.binary_id) ?: COMPARE(a.table, b.table) ?: COMPARE(a.id, b.id);
}

static struct place place_of(const struct outbox_item *item)
{
	return (struct place){ (uint64_t)item->binary_id, item->table, (uint64_t)item->id };
}

static struct place get_place(const struct query *query, const char *name)
{
	const json_t *place = json_object_get(query->params, name);

	return (struct place){ json_get_count(place, "binary"), json_get_count(place, "table"),
			       json_get_count(place, "id") };
}

static json_t *json_place(const struct outbox_item *item)
{
	return item ? json_pack("{sI si sI}", "binary", (json_int_t)item->binary_id, "table", (int)item->table, "id",
				(json_int_t)item->id)
		    : json_null();
}

static void walk_clear(struct walk *walk)
{
	map_clear(&walk->named);
	outbox_items_clear(&walk->items);
}

static int walk_begin(struct walk *walk, struct query *query, struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	if (store_is_summed(query->store))
		return error_set(
			err, -EMEDIUMTYPE,
			"this database holds sums from `profctl fleet pull`, which the server would count twice; "
			"push from the hosts, or from merged snapshots");
	if (selector_parse(query, &selector, err) < 0)
		return err->code;

	/* A selector chooses the latest build of a name, and a push is of them all. */
	const char *name = TAKE(selector.binary);
	if (selector_resolve(query, &selector, &walk->filter, err) < 0)
		return err->code;
	walk->query = query;
	walk->from = get_place(query, "from");
	walk->filter.binary_id = (int64_t)walk->from.binary_id - 1;
	if (!name)
		return 0;

	CLEANUP(binary_matches_clear) struct binary_matches matches = store_match_binaries(query->store, name);
	CLEANUP(row_ids_clear) struct row_ids ids = { 0 };
	if (!matches.count)
		return error_set(err, -ENOENT, "no binary '%s' was sampled or watched; see `profctl binaries`", name);
	vec_each(match, &matches)
		vec_push(&ids, match->id);
	store_add_related(query->store, &ids, &walk->named);
	return 0;
}

/* Evidence may have changed its roster since the walk was last at the rosters. */
static bool is_needed_again(const struct walk *walk, const struct outbox_item *item)
{
	return (item->table == FLEET_SITES || item->table == FLEET_ROSTERS) && walk->from.table <= FLEET_EVIDENCE;
}

/* A page must end past its own start, or the next one would be the same. */
static bool can_stop_at(const struct walk *walk, const struct outbox_item *item)
{
	return compare_places(place_of(item), walk->from) > 0;
}

/* Borrowed until the next call. NULL at the end. */
static const struct outbox_item *walk_next(struct walk *walk)
{
	for (;;) {
		while (walk->next < walk->items.count) {
			const struct outbox_item *item = &walk->items.items[walk->next++];

			if (compare_places(place_of(item), walk->from) >= 0 || is_needed_again(walk, item))
				return item;
		}
		outbox_items_clear(&walk->items);
		walk->next = 0;
		walk->filter.binary_id = store_next_binary(walk->query->store, walk->filter.binary_id);
		if (!walk->filter.binary_id)
			return NULL;
		if (!walk->named.count || map_get(&walk->named, (uint64_t)walk->filter.binary_id))
			store_list_outbox(walk->query->store, &walk->filter, &walk->items);
	}
}

/* Changes with the version. */
static uint64_t stamp_of(const struct outbox_item *item)
{
	CLEANUP(freep) char *text = xasprintf("%s %s %" PRIu64, item->origin, item->name, item->version);

	return hash_text(text) & COUNT_MAX;
}

int run_outbox(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(walk_clear) struct walk walk = { 0 };
	json_auto_t *items = json_array();
	const struct outbox_item *item;

	if (walk_begin(&walk, query, err) < 0)
		return err->code;
	while ((item = walk_next(&walk)) && (json_array_size(items) < PAGE_ITEMS || !can_stop_at(&walk, item)))
		json_array_append_new(items, json_pack("{so so so so}", "origin", json_text(item->origin), "name",
						       json_text(item->name), "version", json_count(item->version),
						       "stamp", json_count(stamp_of(item))));
	json_put(result, "format", json_count(TABLES_FORMAT));
	json_object_set(result, "items", items);
	json_put(result, "next", json_place(item));
	return store_check(query->store, err);
}

static void drop_updated(struct batch *batch)
{
	map_each(slot, &batch->updated) {
		marks_clear(slot->value);
		free(slot->value);
	}
	map_clear(&batch->updated);
}

static void batch_clear(struct batch *batch)
{
	for (size_t i = 0; i < FLEET_PUSHED_TABLES; i++)
		bytes_clear(&batch->rows.tables[i]);
	drop_updated(batch);
}

static void keep_updated(void *context, const struct evidence_key *key, struct stored_record *record)
{
	struct marks *kept = xcalloc(1, sizeof(*kept));

	*kept = record->marks;
	record->marks = (struct marks){ 0 };
	map_put(context, evidence_key_hash(key), kept);
}

static const struct marks *find_updated(struct batch *batch, const struct outbox_item *item)
{
	if (item->table != FLEET_EVIDENCE || item->key.source != EVIDENCE_SAMPLES)
		return NULL;
	if (batch->updated_binary_id != item->binary_id) {
		drop_updated(batch);
		evidence_each_updated(batch->store, item->binary_id, keep_updated, &batch->updated);
		batch->updated_binary_id = item->binary_id;
	}
	return map_get(&batch->updated, evidence_key_hash(&item->key));
}

static uint64_t batch_bytes(const struct batch *batch)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < FLEET_SENT; i++)
		bytes += batch->rows.tables[i].count;
	return bytes;
}

/* The rows of each table as one RowBinary string. */
static int batch_deliver(struct batch *batch, struct query *query, json_t *result, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes all = { 0 };
	json_t *rows = json_put_array(result, "rows");

	for (size_t i = 0; i < FLEET_PUSHED_TABLES; i++) {
		row_put_blob(&all, batch->rows.tables[i].items, batch->rows.tables[i].count);
		bytes_clear(&batch->rows.tables[i]);
		json_array_append_new(rows, json_count(batch->rows.counts[i]));
	}
	return files_deliver(query, &all, err);
}

int run_pack(struct query *query, json_t *result, struct error *err)
{
	const json_t *known = json_object_get(query->params, "known");
	CLEANUP(batch_clear) struct batch batch = { query->store };
	CLEANUP(map_clear) struct map stamps = { 0 };
	CLEANUP(walk_clear) struct walk walk = { 0 };
	struct place end = get_place(query, "before");
	const struct outbox_item *item;
	uint64_t limit = MIB;

	if (query_get_number(query, "bytes", 1, GIB, &limit, err) < 0 || walk_begin(&walk, query, err) < 0)
		return err->code;
	for (size_t i = 0; i < json_array_size(known); i++)
		map_put(&stamps, (uint64_t)json_integer_value(json_array_get(known, i)), &stamps);
	while ((item = walk_next(&walk))) {
		if (end.binary_id && compare_places(place_of(item), end) >= 0) {
			item = NULL;
			break;
		}
		if (map_get(&stamps, stamp_of(item)))
			continue;
		if (batch_bytes(&batch) >= limit && can_stop_at(&walk, item))
			break;
		store_pack_item(query->store, item, find_updated(&batch, item), &batch.rows);
	}
	json_put(result, "next", json_place(item));
	return store_check(query->store, err) < 0 ? err->code : batch_deliver(&batch, query, result, err);
}
