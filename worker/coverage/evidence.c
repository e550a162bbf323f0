#include "worker/coverage/evidence.h"

#include "store/counts/chunk.h"
#include "store/counts/read.h"
#include "store/evidence/evidence.h"
#include "store/evidence/losses.h"
#include "store/evidence/sightings.h"

/* Brings the records of samples of one binary up to date, a run at a time. */
struct gathering {
	const struct layout *layout;
	struct marks fresh;  /* the run's new marks: one for each function at most */
	uint32_t *positions; /* by function: 1 + its position in `fresh`, or 0 */
};

/* A function's mark is at its earliest sample, so that all versions of a record agree on it. */
static void note(struct gathering *gathering, uint64_t offset, struct mark mark)
{
	mark.vaddr = layout_address_of(gathering->layout, offset);

	const struct function *function = layout_find_function(gathering->layout, mark.vaddr);
	if (!function)
		return;

	uint32_t *position = &gathering->positions[function - gathering->layout->functions.items];
	if (!*position) {
		vec_push(&gathering->fresh, mark);
		*position = (uint32_t)gathering->fresh.count;
		return;
	}

	struct mark *sum = &gathering->fresh.items[*position - 1];
	if ((COMPARE(mark.first_ns, sum->first_ns) ?: COMPARE(mark.vaddr, sum->vaddr)) < 0)
		sum->vaddr = mark.vaddr;
	mark_merge(sum, &mark);
}

/* A function keeps the address of its first mark, so that a record does not grow with time. */
static void add_fresh(struct gathering *gathering, struct marks *marks)
{
	const struct layout *layout = gathering->layout;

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

static bool take_sighting(void *context, const struct sighting *sighting)
{
	struct gathering *gathering = context;
	struct cursor chunk = sighting->chunk;
	bool ip = sighting->kind == COUNT_IP;

	for (struct count entry = { 0 }; chunk_next(sighting->kind, &chunk, &entry);) {
		struct mark mark = { 0, ip ? MARK_SAMPLE : MARK_BRANCH, sighting->start_ns, sighting->end_ns,
				     ip ? entry.count : 0 };

		note(gathering, entry.from, mark);
		if (sighting->kind == COUNT_RANGE || sighting->kind == COUNT_BRANCH)
			note(gathering, entry.to, mark);
	}
	return !chunk.bad;
}

static void gather_samples(struct store *store, const struct sighted_runs *runs, const struct layout *layout,
			   evidence_visitor *visit, void *context)
{
	CLEANUP(freep) uint32_t *positions = xcalloc(layout->functions.count, sizeof(*positions));
	struct gathering gathering = { layout, .positions = positions };

	vec_each(run, runs) {
		CLEANUP(stored_record_clear) struct stored_record record = { 0 };

		store_read_record(store, &run->key, &record);
		store_walk_sightings(store, &run->key, take_sighting, &gathering);
		add_fresh(&gathering, &record.marks);
		record.version = record.time_ns = run->end_ns;
		visit(context, &run->key, &record);
	}
	marks_clear(&gathering.fresh);
}

struct layout *evidence_load_layout(struct store *store, int64_t binary_id)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	struct layout *layout;

	store_read_layout(store, binary_id, &encoded);
	return layout_decode(encoded.items, encoded.count, &layout, &(struct error){ 0 }) == 0 ? layout : NULL;
}

bool evidence_each_updated(struct store *store, int64_t binary_id, evidence_visitor *visit, void *context)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id);

	if (!layout)
		return false;

	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(store, binary_id, NULL);
	gather_samples(store, &runs, layout, visit, context);
	return true;
}

struct pooling {
	struct store *store;
	struct evidence_list list;
	struct map updated; /* by evidence_key_hash() */
};

static void pool_updated(void *context, const struct evidence_key *key, struct stored_record *record)
{
	struct pooling *pooling = context;

	map_put(&pooling->updated, evidence_key_hash(key), pooling);
	store_pool_record(pooling->store, key, record, &pooling->list);
}

int evidence_gather(struct store *store, int64_t binary_id, const char *host, const struct layout *layout,
		    struct evidence_list *ret, struct error *err)
{
	CLEANUP(evidence_keys_clear) struct evidence_keys stored = store_list_evidence(store, binary_id, host);
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(store, binary_id, host);
	struct pooling pooling = { store };

	gather_samples(store, &runs, layout, pool_updated, &pooling);
	vec_each(key, &stored)
		if (key->source != EVIDENCE_SAMPLES || !map_get(&pooling.updated, evidence_key_hash(key)))
			store_pool_evidence(store, key, &pooling.list);
	map_clear(&pooling.updated);
	store_pool_losses(store, binary_id, host, &pooling.list);
	if (store_check(store, err) < 0) {
		evidence_list_clear(&pooling.list);
		return err->code;
	}
	evidence_list_sort(&pooling.list);
	*ret = pooling.list;
	return 0;
}

/* In ULEB128: binary, origin, run, the record's version, and its marks after their size. */
static void append_update(void *updates, const struct evidence_key *key, struct stored_record *record)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	marks_encode(&record->marks, &encoded);
	bytes_append_uleb(updates, (uint64_t)key->binary_id);
	bytes_append_uleb(updates, (uint64_t)key->origin_id);
	bytes_append_uleb(updates, (uint64_t)key->run);
	bytes_append_uleb(updates, (uint64_t)record->version);
	bytes_append_uleb(updates, encoded.count);
	bytes_append(updates, encoded.items, encoded.count);
}

/* The daemon's own request. It writes the records that have changed to its one descriptor, up to a size. */
int run_sample_evidence(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(row_ids_clear) struct row_ids ids = store_sighted_binaries(query->store);
	json_t *unreadable = json_put_array(result, "unreadable");
	CLEANUP(bytes_clear) struct bytes updates = { 0 };
	size_t done = 0;

	if (query->files.count != 1)
		return error_set(err, -EUSAGE, "sample_evidence takes one descriptor");
	while (done < ids.count && updates.count < MIB) {
		const int64_t id = ids.items[done++];

		if (!evidence_each_updated(query->store, id, append_update, &updates))
			json_array_append_new(unreadable, json_integer(id));
	}
	json_put(result, "more", json_boolean(done < ids.count));

	int r = write_all(query->files.items[0], updates.items, updates.count);
	return r < 0 ? error_set(err, r, "cannot hand over the evidence: %m") : 0;
}
