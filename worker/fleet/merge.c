#include "worker/fleet/merge.h"

#include "analysis/binary/survey/survey.h"
#include "common/base/seal.h"
#include "store/evidence/sightings.h"
#include "store/schema/validate.h"
#include "worker/coverage/evidence.h"
#include "worker/files.h"

void merge_with_evidence(struct store *store, struct store *from, const struct store_filter *filter,
			 const struct row_ids *binaries, struct absorbed *sum)
{
	struct merge *merge = store_merge(store, from, filter, binaries, sum);
	CLEANUP(row_ids_clear) struct row_ids stale = store_sighted_binaries(from);

	vec_each(id, &stale)
		if (merge_has_binary(merge, *id))
			evidence_each_updated(from, *id, merge_update_record, merge);
	merge_free(merge);
}

static bool blob_decodes(void *context, bool is_survey, const void *data, size_t size)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(survey_clear) struct survey survey = { 0 };
	uint64_t hash = hash_bytes(data, size) + is_survey;
	struct map *sound = context;
	struct error err;

	if (!map_get(sound, hash) &&
	    (is_survey ? survey_decode(data, size, &survey, &err) : layout_decode(data, size, &layout, &err)) < 0)
		return false;
	map_put(sound, hash, sound);
	return true;
}

/* `from` is inside a transaction. */
static int add_database(struct merging *merging, struct store *from, const char *name, struct error *err)
{
	struct error cause;

	if (store_validate(from, merging->staging, blob_decodes, &merging->sound_blobs, &cause) < 0)
		return error_set(err, cause.code, "%s %s", name, cause.message);
	merge_with_evidence(merging->staging, from, &(struct store_filter){ 0 }, NULL, &(struct absorbed){ 0 });
	return store_check(merging->staging, err);
}

static int add_old_database(struct merging *merging, struct store *from, const char *name, struct error *err)
{
	CLEANUP(store_freep) struct store *copy = NULL;

	if (store_migrate_copy(from, merging->scratch_fd, err) < 0 ||
	    store_open_descriptor(merging->scratch_fd, name, &copy, err) < 0)
		return err->code;
	store_begin(copy, STORE_READ);

	int r = add_database(merging, copy, name, err);
	store_end(copy, NULL);
	return r;
}

int merging_add_file(struct merging *merging, int fd, const char *name, struct error *err)
{
	static const char *const refusals[] = {
		[SEAL_FOREIGN] = "is no snapshot or database of profd's; for a recording, use `profctl import`",
		[SEAL_CUT_SHORT] = "is cut short; copy it or take the snapshot again",
		[SEAL_BROKEN] = "is damaged: it does not match its checksum; copy it or take the snapshot again",
	};
	CLEANUP(store_freep) struct store *from = NULL;
	const char *refusal = refusals[seal_verify(fd)];
	struct error cause;

	if (refusal)
		return error_set(err, -EBADMSG, "%s %s", name, refusal);
	if (store_open_descriptor(fd, name, &from, err) < 0)
		return err->code;
	store_begin(from, STORE_READ);

	int r = store_validate_format(from, &cause);
	if (r < 0)
		error_format(err, r, "%s %s", name, cause.message);
	else
		r = (store_old_format(from) ? add_old_database : add_database)(merging, from, name, err);
	store_end(from, NULL);
	return r;
}

static int add_input(struct query *query, struct merging *merging, uint64_t number, struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(&query->client, json_pack("{ss sI sb}", "want", "input", "number",
								 (json_int_t)number, "no_directory", true));
	const char *name = json_get_text(offer.reply, "name");

	if (!offer.fds.count)
		return error_set(err, -ENOENT, "%s",
				 offer.reply ? json_get_text(offer.reply, "error")
					     : "merge gets its files from profctl");

	int fd = offer.fds.items[0];
	if (json_get_bool(offer.reply, "pending_log") && seal_look(fd) != SEAL_FOREIGN)
		return error_set(err, -EBUSY,
				 "%s is in use or was not closed, so part of it is in its log; merge a snapshot of it, "
				 "which `profctl --db FILE snapshot` writes",
				 name);
	if (json_get_bool(offer.reply, "piped") && seal_look(fd) == SEAL_NONE)
		query_warn(query,
			   "%s is a database and no snapshot, so whatever was in its -wal file is missing; `profctl "
			   "snapshot -` sends all of it",
			   name);
	return merging_add_file(merging, fd, name, err);
}

int run_merge(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(store_freep) struct store *staging = NULL;
	uint64_t count = 1;
	int r = 0;

	if (query->files.count != 2)
		return error_set(err, -EUSAGE,
				 "merge takes one descriptor: the socket on which the client serves files");
	if (query_get_number(query, "inputs", 1, MAX_INPUTS, &count, err) < 0 ||
	    store_create_in(query->files.items[0], "being merged", &staging, err) < 0)
		return err->code;

	struct merging merging = { .staging = staging, .scratch_fd = query->files.items[1] };
	store_begin(staging, STORE_WRITE);
	for (uint64_t number = 0; r == 0 && number < count; number++)
		r = add_input(query, &merging, number, err);
	map_clear(&merging.sound_blobs);
	json_put(result, "files", json_count(count));
	if (store_end(staging, r < 0 ? NULL : err) < 0 || r < 0)
		return error_prefix(err, "nothing was merged");
	return 0;
}
