#include "worker/coverage/evidence.h"

#include "common/model/survey_rank.h"
#include "store/counts/chunk.h"
#include "store/counts/read.h"
#include "store/evidence/evidence.h"
#include "store/evidence/losses.h"
#include "store/evidence/sightings.h"
#include "store/evidence/surveys.h"

/* Brings the records of samples of one binary up to date, a run at a time. */
struct gathering {
	const struct layout *layout;
	const struct block_table *table;
	struct marks fresh;  /* the run's new marks: one for each place at most */
	uint32_t *positions; /* by place: 1 + its position in `fresh`, or 0 */
};

/* The entry in `positions` of the block that holds the address, or else of its function, or else NULL. */
static uint32_t *place_of(const struct gathering *gathering, uint64_t vaddr)
{
	const uint32_t block = block_table_find(gathering->table, vaddr);

	if (block != BLOCK_NONE)
		return &gathering->positions[gathering->layout->functions.count + block];

	const struct function *function = layout_find_function(gathering->layout, vaddr);

	return function ? &gathering->positions[function - gathering->layout->functions.items] : NULL;
}

/* A place's mark is at its earliest sample, so that all versions of a record agree on it. */
static void note(struct gathering *gathering, uint64_t vaddr, struct mark mark)
{
	uint32_t *position = place_of(gathering, vaddr);

	if (!position)
		return;
	mark.vaddr = vaddr;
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

/* The blocks that a range falls through. One that leaves its function is not trusted, as records can be lost. */
static void note_between(struct gathering *gathering, uint64_t from, uint64_t to, struct mark mark)
{
	const struct surveyed_block *blocks = gathering->table->blocks.items;
	const uint32_t first = block_table_find(gathering->table, from), last = block_table_find(gathering->table, to);

	if (first == BLOCK_NONE || last == BLOCK_NONE || blocks[first].function != blocks[last].function)
		return;
	for (uint32_t at = first + 1; at < last; at++)
		note(gathering, blocks[at].vaddr, mark);
}

/* A place keeps the address of its first mark, so that a record does not grow with time. */
static void add_fresh(struct gathering *gathering, struct marks *marks)
{
	vec_each(old, marks) {
		const uint32_t *position = place_of(gathering, old->vaddr);

		if (position && *position)
			gathering->fresh.items[*position - 1].vaddr = old->vaddr;
	}
	vec_each(mark, &gathering->fresh) {
		*place_of(gathering, mark->vaddr) = 0;
		vec_push(marks, *mark);
	}
	gathering->fresh.count = 0;
	marks_normalize(marks);
}

static bool take_sighting(void *context, const struct sighting *sighting)
{
	struct gathering *gathering = context;
	struct cursor chunk = sighting->chunk;
	const bool ip = sighting->kind == COUNT_IP, sampled = ip || sighting->kind == CHUNK_FRAMES;

	for (struct count entry = { 0 }; chunk_next(sighting->kind, &chunk, &entry);) {
		struct mark mark = { 0, sampled ? MARK_SAMPLE : MARK_BRANCH, sighting->start_ns, sighting->end_ns,
				     ip ? entry.count : 0 };
		const uint64_t from = layout_address_of(gathering->layout, entry.from);

		note(gathering, from, mark);
		if (sighting->kind == COUNT_RANGE || sighting->kind == COUNT_BRANCH)
			note(gathering, layout_address_of(gathering->layout, entry.to), mark);
		if (sighting->kind == COUNT_RANGE)
			note_between(gathering, from, layout_address_of(gathering->layout, entry.to), mark);
	}
	return !chunk.bad;
}

static void gather_samples(struct store *store, const struct sighted_runs *runs, const struct layout *layout,
			   const struct block_table *table, evidence_visitor *visit, void *context)
{
	CLEANUP(freep) uint32_t *positions = xcalloc(layout->functions.count + table->blocks.count, sizeof(*positions));
	struct gathering gathering = { layout, table, .positions = positions };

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
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	CLEANUP(survey_clear) struct survey survey = { 0 };

	/* Without blocks that can be read, samples mark only their functions. */
	if (runs.count)
		store_read_survey(store, binary_id, &stored);
	if (stored.count && survey_rank(stored.items, stored.count) >> 32 & SURVEY_GRADE_BLOCKS)
		survey_decode(stored.items, stored.count, &survey, &(struct error){ 0 });
	gather_samples(store, &runs, layout, &survey.blocks, visit, context);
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
		    const struct block_table *table, struct evidence_list *ret, struct error *err)
{
	CLEANUP(evidence_keys_clear) struct evidence_keys stored = store_list_evidence(store, binary_id, host);
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(store, binary_id, host);
	struct pooling pooling = { store };

	gather_samples(store, &runs, layout, table, pool_updated, &pooling);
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
