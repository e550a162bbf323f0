#include "daemon/query/evidence.h"

#include "daemon/store/chunk.h"
#include "daemon/store/evidence.h"
#include "daemon/store/read.h"
#include "daemon/store/sightings.h"

/* Brings the records of samples of one binary up to date, an origin at a time. */
struct gathering {
	struct store *store;
	int64_t binary_id;
	const struct layout *layout;
	struct evidence_list records;
	struct evidence_keys keys; /* of each */

	/* New marks for the last record: one for each function at most. */
	struct marks fresh;
	uint32_t *positions; /* by function: 1 + its position in `fresh`, or 0 */
};

static void gathering_clear(struct gathering *gathering)
{
	evidence_list_clear(&gathering->records);
	evidence_keys_clear(&gathering->keys);
	marks_clear(&gathering->fresh);
	free(gathering->positions);
}

static void note(struct gathering *gathering, uint64_t offset, struct mark mark)
{
	mark.vaddr = layout_address_of(gathering->layout, offset);

	const struct function *function = layout_find_function(gathering->layout, mark.vaddr);
	if (!function)
		return;

	uint32_t *position = &gathering->positions[function - gathering->layout->functions.items];
	if (*position) {
		mark_merge(&gathering->fresh.items[*position - 1], &mark);
	} else {
		vec_push(&gathering->fresh, mark);
		*position = (uint32_t)gathering->fresh.count;
	}
}

/* A function keeps the address of its first mark, so that a record does not grow with time. */
static void settle_last(struct gathering *gathering)
{
	const struct layout *layout = gathering->layout;

	if (!gathering->records.count)
		return;

	struct marks *marks = &vec_last(&gathering->records)->marks;
	vec_each(old, marks) {
		const struct function *function = layout_find_function(layout, old->vaddr);
		uint32_t position = function ? gathering->positions[function - layout->functions.items] : 0;

		if (position)
			gathering->fresh.items[position - 1].vaddr = old->vaddr;
	}
	vec_each(mark, &gathering->fresh) {
		gathering->positions[layout_find_function(layout, mark->vaddr) - layout->functions.items] = 0;
		vec_push(marks, *mark);
	}
	gathering->fresh.count = 0;
	marks_normalize(marks);
}

static void begin_record(struct gathering *gathering, const struct sighting *sighting)
{
	struct evidence_key key = { gathering->binary_id, sighting->origin_id, EVIDENCE_SAMPLES };
	struct evidence record;

	settle_last(gathering);
	if (!store_read_evidence(gathering->store, &key, &record)) {
		record.host_id = xstrdup(sighting->host_id);
		record.host_name = xstrdup(sighting->host_name);
	}
	vec_push(&gathering->keys, key);
	vec_push(&gathering->records, record);
}

static bool take_sighting(void *context, const struct sighting *sighting)
{
	struct gathering *gathering = context;
	struct cursor chunk = sighting->chunk;
	bool ip = sighting->kind == COUNT_IP;

	if (!gathering->keys.count || vec_last(&gathering->keys)->origin_id != sighting->origin_id)
		begin_record(gathering, sighting);
	vec_last(&gathering->records)->time_ns = MAX(vec_last(&gathering->records)->time_ns, sighting->end_ns);
	for (struct count entry = { 0 }; chunk_next(sighting->kind, &chunk, &entry);) {
		struct mark mark = { 0, ip ? MARK_SAMPLE : MARK_BRANCH, sighting->start_ns, sighting->end_ns,
				     ip ? entry.count : 0 };

		note(gathering, entry.from, mark);
		if (sighting->kind == COUNT_RANGE || sighting->kind == COUNT_BRANCH)
			note(gathering, entry.to, mark);
	}
	return !chunk.bad;
}

static struct gathering gather_samples(struct store *store, int64_t binary_id, const struct layout *layout)
{
	struct gathering gathering = { store, binary_id, layout,
				       .positions = xcalloc(layout->functions.count, sizeof(uint32_t)) };

	store_walk_sightings(store, binary_id, take_sighting, &gathering);
	settle_last(&gathering);
	return gathering;
}

int evidence_gather(struct store *store, int64_t binary_id, const struct layout *layout, struct evidence_list *ret,
		    struct error *err)
{
	CLEANUP(gathering_clear) struct gathering gathering = gather_samples(store, binary_id, layout);
	CLEANUP(evidence_keys_clear) struct evidence_keys stored = store_list_evidence(store, binary_id);
	CLEANUP(map_clear) struct map updated = { 0 };

	vec_each(key, &gathering.keys)
		map_put(&updated, (uint64_t)key->origin_id, key);
	vec_each(key, &stored) {
		struct evidence record;

		if ((key->source != EVIDENCE_SAMPLES || !map_get(&updated, (uint64_t)key->origin_id)) &&
		    store_read_evidence(store, key, &record))
			vec_push(&gathering.records, record);
	}
	if (store_check(store, err) < 0)
		return err->code;
	*ret = gathering.records;
	gathering.records = (struct evidence_list){ 0 };
	return 0;
}

/* For each record, in ULEB128: binary, origin, the record's time before and after, and its marks after their size. */
static void append_updates(struct store *store, int64_t binary_id, struct bytes *out)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(layout_freep) struct layout *layout = NULL;

	store_read_layout(store, binary_id, &encoded);
	if (layout_decode(encoded.items, encoded.count, &layout, &(struct error){ 0 }) < 0)
		return;

	CLEANUP(gathering_clear) struct gathering gathering = gather_samples(store, binary_id, layout);
	for (size_t i = 0; i < gathering.keys.count; i++) {
		encoded.count = 0;
		marks_encode(&gathering.records.items[i].marks, &encoded);
		bytes_append_uleb(out, (uint64_t)binary_id);
		bytes_append_uleb(out, (uint64_t)gathering.keys.items[i].origin_id);
		bytes_append_uleb(out, (uint64_t)store_evidence_time(store, &gathering.keys.items[i]));
		bytes_append_uleb(out, (uint64_t)gathering.records.items[i].time_ns);
		bytes_append_uleb(out, encoded.count);
		bytes_append(out, encoded.items, encoded.count);
	}
}

/* The daemon's own request. It writes the records that have changed to its one descriptor, up to a size. */
static int run_distil(struct query *query, json_t *result, struct error *err)
{
	json_auto_t *ids = store_sighted_binaries(query->store);
	CLEANUP(bytes_clear) struct bytes updates = { 0 };
	size_t done = 0;

	if (query->files.count != 1)
		return error_set(err, -EUSAGE, "distil takes one descriptor");
	while (done < json_array_size(ids) && updates.count < MIB)
		append_updates(query->store, json_integer_value(json_array_get(ids, done++)), &updates);
	json_put(result, "more", json_boolean(done < json_array_size(ids)));

	int r = write_all(query->files.items[0], updates.items, updates.count);
	return r < 0 ? error_set(err, r, "cannot hand over the evidence: %m") : 0;
}

const struct method method_distil = { .name = "distil", .run = run_distil };
