#include "daemon/upkeep/sample_evidence.h"

#include "store/evidence/sightings.h"

static int store_updates(struct store *store, void *context, struct error *err)
{
	const struct bytes *bytes = context;
	struct cursor updates = cursor_over(bytes->items, bytes->count);

	store_begin(store, STORE_WRITE);
	while (updates.left && !updates.bad) {
		struct evidence_key key = { .source = EVIDENCE_SAMPLES };
		CLEANUP(marks_clear) struct marks marks = { 0 };

		key.binary_id = (int64_t)cursor_uleb(&updates);
		key.origin_id = (int64_t)cursor_uleb(&updates);
		key.run = (int64_t)cursor_uleb(&updates);

		int64_t end_ns = (int64_t)cursor_uleb(&updates);
		uint64_t size = cursor_uleb(&updates);
		const void *encoded = cursor_take(&updates, size, 1);

		updates.bad |=
			key.run < 0 || end_ns < 0 || !encoded || !marks_decode(cursor_over(encoded, size), &marks);
		if (!updates.bad)
			store_put_sample_marks(store, &key, &marks, end_ns);
	}
	if (store_end(store, err) < 0)
		return err->code;
	return updates.bad ? error_set(err, -EPROTO, "the worker's answer is malformed") : 0;
}

static int store_unreadable(struct store *store, void *ids, struct error *err)
{
	store_begin(store, STORE_WRITE);
	store_note_unreadable(store, ids);
	return store_end(store, err);
}

int sample_evidence_update(struct store *store, const struct worker_setup *worker, struct writer *writer, int cancel_fd,
			   struct error *err)
{
	store_begin(store, STORE_READ);

	CLEANUP(row_ids_clear) struct row_ids sighted = store_sighted_binaries(store), unreadable = { 0 };
	int r = store_end(store, err);
	/* Each turn takes at least one binary, and the collector keeps adding to those that are done. */
	for (size_t turns = sighted.count; r == 0 && turns; turns--) {
		CLEANUP(bytes_clear) struct bytes updates = { 0 };
		json_auto_t *result = NULL;
		struct worker_request request = {
			.method = METHOD_SAMPLE_EVIDENCE,
			.database = store_path(store),
			.outputs = { &updates },
			.cancel_fd = cancel_fd,
		};

		if (worker_ask(worker, &request, &result, err) < 0)
			return err->code;
		r = writer_run(writer, store_updates, &updates, err);
		/* Such a binary is never done, so the last turn has met them all. */
		const json_t *ids = json_object_get(result, "unreadable");
		unreadable.count = 0;
		for (size_t i = 0; i < json_array_size(ids); i++)
			vec_push(&unreadable, json_integer_value(json_array_get(ids, i)));
		if (!json_get_bool(result, "more"))
			break;
	}
	return r < 0 ? r : writer_run(writer, store_unreadable, &unreadable, err);
}
