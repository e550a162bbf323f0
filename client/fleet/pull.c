#include "client/fleet/pull.h"

#include <sys/stat.h>

#include "client/replace_file.h"
#include "client/session.h"
#include "common/base/map.h"

/* The server takes statements of up to 256 KiB, and one has its batch up to five times. */
#define BATCH_BYTES (32 * KIB)
/* A build with this many rows is summed faster in a batch of its own. */
#define LARGE_BUILD_ROWS 200
#define MAX_IDENTITY_BYTES (8 * KIB)

/* The worker reads `database`, if there is one, and turns the replies in `fd`, if there is one, into a database. */
static int ask_worker(const char *database, int fd, json_t **ret, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;

	if (session_start_child(&session, "pull", (const char *[]){ database ? "--db" : NULL, database, NULL }, err) <
	    0)
		return err->code;
	return session_call_with_file(&session, "pull", NULL, fd, ret, err);
}

int pull_check_target(const char *path, struct error *err)
{
	CLEANUP(freep) char *log = xasprintf("%s-wal", path);
	json_auto_t *result = NULL;
	struct stat status;

	/* A pulled database has no log, and SQLite would play this one into it. */
	if (access(log, F_OK) == 0)
		return error_set(err, -EEXIST, "%s is in use or left over from another database; choose another file",
				 log);
	if (lstat(path, &status) < 0 || (S_ISREG(status.st_mode) && !status.st_size))
		return 0;
	if (S_ISREG(status.st_mode) && ask_worker(path, -1, &result, err) < 0 && err->code == -ECHILD)
		return err->code;
	if (!json_get_bool(result, "replaceable"))
		return error_set(
			err, -EEXIST,
			"%s is not just an earlier pull, so it is kept; choose another file, or remove it first", path);
	return 0;
}

int pull_ask(struct clickhouse *server, const struct question *question, const struct fleet_choice *choice,
	     const struct strings *batch, struct cursor *ret, struct error *err)
{
	CLEANUP(freep) char *statement = fleet_fill_in(question, choice, batch);

	return clickhouse_select(server, question->columns, statement, ret, err);
}

int pull_refuse_list(struct error *err)
{
	return error_set(
		err, -EPROTO,
		"the server's list of builds is cut short or malformed; try again, and check that --clickhouse "
		"names a ClickHouse server");
}

int pull_ask_format(struct clickhouse *server, struct fleet_choice *choice, struct error *err)
{
	struct cursor reply;
	int r = pull_ask(server, &question_has_runs, choice, NULL, &reply, err);

	choice->has_runs = r == 0;
	if (r == 0 && (reply.left != 1 || *reply.pos))
		return pull_refuse_list(err);
	return r == -ENOENT ? 0 : r;
}

/* A program may have gone by several file names, each of which leads to more builds. */
static int list_builds(struct clickhouse *server, struct fleet_choice *choice, struct cursor *list, struct error *err)
{
	for (size_t size = 0;; size = list->left, choice->hops++) {
		if (pull_ask(server, &pull_questions[PULLED_BUILDS], choice, NULL, list, err) < 0)
			return err->code;
		if (list->left <= size || (!choice->seeds && !choice->periods))
			return 0;
	}
}

struct pull {
	struct clickhouse *server;
	struct fleet_choice *choice;
	bool with_counts;
	int fd; /* the replies; see common/fleet/pulled.h */
};

static int put_header(const struct pull *pull, enum pulled_reply reply, uint64_t size)
{
	return write_all(pull->fd, &(uint8_t){ reply }, 1) ?: write_all(pull->fd, &size, sizeof(size));
}

static int add_reply(const struct pull *pull, enum pulled_reply reply, const struct strings *batch, struct error *err)
{
	const bool of_format_2 = (reply >= PULLED_RUNS && reply <= PULLED_LOSSES) || reply == PULLED_WITHDRAWALS;
	const struct question *question = &pull_questions[reply];

	if ((reply >= PULLED_COUNTS && !pull->with_counts) || (of_format_2 && !pull->choice->has_runs))
		return 0;

	int r = put_header(pull, reply, 0);
	off_t start = lseek(pull->fd, 0, SEEK_CUR);
	if (r < 0)
		return clickhouse_no_room(r, err);
	for (;;) {
		CLEANUP(freep) char *statement = fleet_fill_in(question, pull->choice, batch);

		if (clickhouse_select_into(pull->server, question->columns, statement, pull->fd, err) == 0)
			break;
		/* The settings only spare the server's memory, so a user who may change none does without. */
		if (err->code != -EACCES || pull->choice->no_settings || lseek(pull->fd, 0, SEEK_CUR) != start)
			return err->code;
		pull->choice->no_settings = true;
	}

	uint64_t end = (uint64_t)lseek(pull->fd, 0, SEEK_END), size = end - (uint64_t)start;
	if (end > PULLED_MAX_BYTES)
		return clickhouse_no_room(-EFBIG, err);
	return pwrite(pull->fd, &size, sizeof(size), start - (off_t)sizeof(size)) < 0 ? clickhouse_no_room(-errno, err)
										      : 0;
}

/*
 * Watched time without its hits would make live code look dead. A push writes the hits first, but a server that loses
 * power may keep only the time. A push during the statement looks the same, so it has to be seen twice.
 */
static int check_hits(const struct pull *pull, const struct strings *batch, struct error *err)
{
	CLEANUP(map_clear) struct map suspects = { 0 };

	for (int round = 0; pull->choice->has_runs && round < (suspects.count ? 2 : 1); round++) {
		struct cursor reply;

		if (pull_ask(pull->server, &question_lost_hits, pull->choice, batch, &reply, err) < 0)
			return err->code;
		rows_each(lost_hits, row, &reply)
			if (map_put(&suspects, row.version_key, pull->server) && round)
				return error_set(
					err, -ENODATA,
					"the server has watched time of %s but has lost what ran in it, so live code "
					"would look dead; run `profctl push --resend` on the hosts",
					row.host);
		if (reply.bad)
			return pull_refuse_list(err);
	}
	return 0;
}

/* The builds that are asked about together. */
struct batch {
	struct strings identities;
	struct bytes rows; /* of PULLED_BUILDS */
};

static void batch_clear(struct batch *batch)
{
	strings_clear(&batch->identities);
	bytes_clear(&batch->rows);
}

/* Leaves the batch empty. */
static int add_batch(const struct pull *pull, struct batch *batch, struct error *err)
{
	CLEANUP(batch_clear) struct batch taken = *batch;
	CLEANUP(bytes_clear) struct bytes listed = { 0 };

	*batch = (struct batch){ 0 };
	if (!taken.identities.count)
		return 0;
	bytes_append_uleb(&listed, taken.identities.count);
	bytes_append(&listed, taken.rows.items, taken.rows.count);

	int r = put_header(pull, PULLED_BUILDS, listed.count) ?: write_all(pull->fd, listed.items, listed.count);
	if (r < 0)
		return clickhouse_no_room(r, err);
	for (enum pulled_reply reply = PULLED_BINARIES; reply <= PULLED_SPANS; reply++)
		if (add_reply(pull, reply, &taken.identities, err) < 0)
			return err->code;
	return check_hits(pull, &taken.identities, err);
}

static int add_replies(const struct pull *pull, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes list = { 0 };
	CLEANUP(batch_clear) struct batch batch = { 0 };
	struct cursor builds;

	if (list_builds(pull->server, pull->choice, &builds, err) < 0)
		return err->code;
	if (builds.left == 1 && !*builds.pos)
		return error_set(
			err, -ENODATA,
			"nothing on the server matches that selector; `profctl fleet binaries` lists what it has");
	/* The list has to outlast the next short reply. */
	bytes_append(&list, builds.pos, builds.left);
	builds.pos = list.items;
	rows_each(pulled_build, row, &builds) {
		const bool large = row.row_count >= LARGE_BUILD_ROWS;

		if (row.identity.left > MAX_IDENTITY_BYTES)
			return pull_refuse_list(err);
		if (large && add_batch(pull, &batch, err) < 0)
			return err->code;
		vec_push(&batch.identities, row_blob_text(row.identity));
		row_put(&batch.rows, &row.base);
		if ((large || batch.rows.count >= BATCH_BYTES) && add_batch(pull, &batch, err) < 0)
			return err->code;
	}
	if (builds.bad)
		return pull_refuse_list(err);
	return add_batch(pull, &batch, err) ?: add_reply(pull, PULLED_TIMES, NULL, err) ?: add_reply(pull, PULLED_TALLIES, NULL, err);
}

int pull_database(struct clickhouse *server, struct fleet_choice *choice, bool with_counts, const char *path,
		  json_t **ret, struct error *err)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);
	json_auto_t *result = NULL;

	if (fd < 0)
		return clickhouse_no_room(fd, err);
	/* The target is checked again because a pull can take minutes. */
	if (add_replies(&(struct pull){ server, choice, with_counts, fd }, err) < 0 ||
	    ask_worker(NULL, fd, &result, err) < 0 || pull_check_target(path, err) < 0)
		return err->code;
	lseek(fd, 0, SEEK_SET);
	if (replace_file(fd, path, err) < 0)
		return err->code;
	json_put(result, "path", json_text(path));
	json_put(result, "bytes", json_count((uint64_t)lseek(fd, 0, SEEK_END)));
	*ret = TAKE(result);
	return 0;
}
