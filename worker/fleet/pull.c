#include "worker/fleet/pull.h"

#include "analysis/binary/elf/elf_file.h"
#include "common/fleet/pulled.h"
#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "store/evidence/surveys.h"
#include "store/fleet/summed.h"

static void read_build(struct pull *pull, struct cursor *row)
{
	vec_push(&pull->builds, { pull_take_text(row) });
	cursor_u64(row);
}

static enum binary_kind take_kind(struct cursor *row)
{
	CLEANUP(freep) char *name = row_take_text(row);

	for (enum binary_kind kind = 0; kind < BINARY_KINDS; kind++)
		if (streq(name, binary_kind_name(kind)))
			return kind;
	row->bad = true;
	return BINARY_FILE;
}

/* Borrows from the replies. */
static struct bytes take_bytes(struct cursor *row)
{
	struct cursor blob = row_take_blob(row);

	return (struct bytes){ .items = (uint8_t *)blob.pos, .count = blob.left };
}

/* Layouts and surveys are checked by whatever reads them, as those of any database are. */
static void read_binary(struct pull *pull, struct cursor *row)
{
	struct pulled_build *build = pull_take_build(pull, row);
	enum binary_kind kind = take_kind(row);
	CLEANUP(freep) char *build_id = pull_take_text(row);
	CLEANUP(freep) char *code_hash = pull_take_text(row);
	CLEANUP(freep) char *path = pull_take_text(row);
	uint8_t names = cursor_u8(row);
	int64_t owner_uid = (int64_t)cursor_u64(row);
	struct bytes layout = take_bytes(row);

	row->bad |= names > NAMES_SYMTAB;
	if (!build || row->bad)
		return;
	build->id = store_add_binary(pull->store, &(struct binary_record){ kind, build->identity, build_id,
									   *code_hash ? code_hash : NULL, path });
	if (layout.count)
		store_offer_layout(pull->store, build->id, names, owner_uid, &layout);
}

static void read_path(struct pull *pull, struct cursor *row)
{
	int64_t binary_id = pull_take_binary(pull, row);
	CLEANUP(freep) char *path = pull_take_text(row);

	if (row->bad)
		return;
	store_add_path(pull->store, binary_id, path);
	store_prefer_first_path(pull->store, binary_id);
}

static void read_survey(struct pull *pull, struct cursor *row)
{
	int64_t binary_id = pull_take_binary(pull, row), owner_uid = (int64_t)cursor_u64(row);
	struct bytes survey = take_bytes(row);

	if (!row->bad)
		store_offer_survey(pull->store, binary_id, owner_uid, &survey);
}

static const struct reader {
	const char *subject;
	void (*read_row)(struct pull *pull, struct cursor *row);
} readers[PULLED_REPLIES] = {
	[PULLED_BUILDS] = { "builds", read_build },
	[PULLED_BINARIES] = { "binaries", read_binary },
	[PULLED_PATHS] = { "paths", read_path },
	[PULLED_SURVEYS] = { "surveys", read_survey },
	[PULLED_OLD_RECORDS] = { "watches", pull_read_old_record },
	[PULLED_OLD_ROSTERS] = { "rosters", pull_read_old_roster },
	[PULLED_RUNS] = { "watches", pull_read_run },
	[PULLED_SITES] = { "tables of sites", pull_read_sites },
	[PULLED_ROSTERS] = { "rosters", pull_read_roster },
	[PULLED_LOSSES] = { "notes of lost evidence", pull_read_loss },
	[PULLED_MARKS] = { "functions that ran", pull_read_mark },
	[PULLED_WITHDRAWALS] = { "withdrawn watches", pull_read_withdrawal },
	[PULLED_COUNTS] = { "counts", pull_read_count },
	[PULLED_SPANS] = { "sampled times", pull_read_span },
	[PULLED_TIMES] = { "sampled times", pull_read_time },
	[PULLED_TALLIES] = { "losses", pull_read_tally },
};

static void end_batch(struct pull *pull)
{
	pull_write_evidence(pull);
	vec_each(build, &pull->builds)
		free(build->identity);
	vec_clear(&pull->builds);
}

static int read_replies(struct pull *pull, struct cursor replies, struct error *err)
{
	while (replies.left) {
		uint8_t reply = cursor_u8(&replies);
		uint64_t size = cursor_u64(&replies);
		struct cursor rows = cursor_over(cursor_take(&replies, size, 1), size);

		if (replies.bad || reply >= PULLED_REPLIES)
			return error_set(err, -EPROTO, "profctl and profd-worker differ; is profd installed whole?");
		if (reply == PULLED_BUILDS)
			end_batch(pull);
		for (size_t left = row_take_count(&rows); left && !rows.bad; left--)
			readers[reply].read_row(pull, &rows);
		if (rows.bad || rows.left)
			return error_set(
				err, -EPROTO,
				"the server's %s are cut short, malformed, or of a binary that it does not describe; "
				"try "
				"again; only `profctl push` may write to its tables, and --binary can leave one out",
				readers[reply].subject);
	}
	return 0;
}

static int convert(struct query *query, int fd, json_t *result, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes replies = { 0 };
	CLEANUP(store_freep) struct store *store = NULL;
	int r = pread_file(fd, PULLED_MAX_BYTES, &replies);

	if (r < 0 || ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, r < 0 ? r : -errno, "cannot take over the server's replies: %m");
	if (store_new_staging(&store, err) < 0)
		return err->code;
	store_begin(store, STORE_WRITE);

	struct pull pull = { query, store, store_begin_sum(store) };
	r = read_replies(&pull, cursor_over(replies.items, replies.count), err);
	end_batch(&pull);
	pull_write_counts(&pull);

	const struct store_contents contents = store_describe_sum(store);
	json_put(result, "binaries", json_integer(contents.binaries));
	json_put(result, "hosts", json_integer(contents.hosts));
	json_put(result, "samples", json_integer(contents.samples));
	if (store_end(store, r < 0 ? NULL : err) < 0 || r < 0)
		return err->code;
	return store_save_staging(store, fd, err);
}

/* With a database, says whether a pull may replace it. With a descriptor, replaces the replies in it by a database. */
int run_pull(struct query *query, json_t *result, struct error *err)
{
	if (query->store)
		json_put(result, "replaceable", json_boolean(store_is_only_summed(query->store)));
	return query->files.count ? convert(query, query->files.items[0], result, err) : 0;
}
