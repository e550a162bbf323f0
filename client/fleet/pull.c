#include "client/fleet/pull.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "client/session.h"
#include "common/base/map.h"
#include "common/fleet/row_binary.h"

/* The server takes statements of up to 256 KiB, and one has its batch up to five times. */
#define BATCH_BYTES (32 * KIB)
/* A build with this many rows is summed faster in a batch of its own. */
#define LARGE_BUILD_ROWS 200
#define MAX_IDENTITY_BYTES (8 * KIB)
#define MAX_LIST_BYTES (64 * MIB)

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

static int run_statement(struct clickhouse *server, char *statement, int fd, struct error *err)
{
	int r = clickhouse_select(server, statement, fd, err);

	free(statement);
	return r;
}

static int no_room(int code, struct error *err)
{
	return error_set(err, code,
			 "cannot hold the server's answer: %s; pull less at a time, with --binary or --since",
			 strerror(-code));
}

int pull_reply(struct clickhouse *server, char *statement, struct bytes *out, struct error *err)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);

	if (fd < 0) {
		free(statement);
		return no_room(fd, err);
	}
	if (run_statement(server, statement, fd, err) < 0)
		return err->code;

	int r = pread_file(fd, MAX_LIST_BYTES, out);
	return r < 0 ? no_room(r, err) : 0;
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
	CLEANUP(bytes_clear) struct bytes reply = { 0 };
	int r = pull_reply(server, runs_statement(), &reply, err);

	choice->has_runs = r == 0;
	if (r == 0 && (reply.count != 1 || reply.items[0]))
		return pull_refuse_list(err);
	return r == -ENOENT ? 0 : r;
}

/* A program may have gone by several file names, each of which leads to more builds. */
static int list_builds(struct clickhouse *server, struct fleet_choice *choice, struct bytes *list, struct error *err)
{
	for (size_t size = 0;; size = list->count, choice->hops++) {
		list->count = 0;
		if (pull_reply(server, pull_statement(choice, PULLED_BUILDS, &(struct strings){ 0 }), list, err) < 0)
			return err->code;
		if (list->count <= size || (!choice->seeds && !choice->periods))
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
	if ((reply >= PULLED_COUNTS && !pull->with_counts) || !pull_has_reply(pull->choice, reply))
		return 0;

	int r = put_header(pull, reply, 0);
	off_t start = lseek(pull->fd, 0, SEEK_CUR);
	if (r < 0)
		return no_room(r, err);
	while (run_statement(pull->server, pull_statement(pull->choice, reply, batch), pull->fd, err) < 0) {
		/* The settings only spare the server's memory, so a user who may change none does without. */
		if (err->code != -EACCES || pull->choice->no_settings || lseek(pull->fd, 0, SEEK_CUR) != start)
			return err->code;
		pull->choice->no_settings = true;
	}

	uint64_t end = (uint64_t)lseek(pull->fd, 0, SEEK_END), size = end - (uint64_t)start;
	if (end > PULLED_MAX_BYTES)
		return no_room(-EFBIG, err);
	return pwrite(pull->fd, &size, sizeof(size), start - (off_t)sizeof(size)) < 0 ? no_room(-errno, err) : 0;
}

/*
 * Watched time without its hits would make live code look dead. A push writes the hits first, but a server that loses
 * power may keep only the time. A push that overtakes the statement looks the same, though only once.
 */
static int check_hits(const struct pull *pull, const struct strings *batch, struct error *err)
{
	CLEANUP(map_clear) struct map suspects = { 0 };

	for (int round = 0; pull->choice->has_runs && round < (suspects.count ? 2 : 1); round++) {
		CLEANUP(bytes_clear) struct bytes reply = { 0 };

		if (pull_reply(pull->server, lost_hits_statement(pull->choice, batch), &reply, err) < 0)
			return err->code;

		struct cursor rows = cursor_over(reply.items, reply.count);
		for (size_t left = row_take_count(&rows); left && !rows.bad; left--) {
			uint64_t record = cursor_u64(&rows);
			CLEANUP(freep) char *host = row_take_text(&rows);

			if (!rows.bad && map_put(&suspects, record, pull->server) && round)
				return error_set(
					err, -ENODATA,
					"the server has watched time of %s but has lost what ran in it, so live code "
					"would look dead; run `profctl push --resend` on the hosts",
					host);
		}
		if (rows.bad || rows.left)
			return pull_refuse_list(err);
	}
	return 0;
}

/* Takes the next few builds from the list, and counts them off. */
static int add_batch(const struct pull *pull, struct cursor *builds, uint64_t *count, struct error *err)
{
	CLEANUP(strings_clear) struct strings batch = { 0 };
	CLEANUP(bytes_clear) struct bytes listed = { 0 };
	const struct cursor start = *builds;

	for (bool large = false; !large && batch.count < *count && start.left - builds->left < BATCH_BYTES;) {
		struct cursor rest = *builds;
		CLEANUP(freep) char *identity = row_take_text(&rest);

		large = cursor_u64(&rest) >= LARGE_BUILD_ROWS;
		if (rest.bad || strlen(identity) > MAX_IDENTITY_BYTES)
			return pull_refuse_list(err);
		if (large && batch.count)
			break;
		vec_push(&batch, TAKE(identity));
		*builds = rest;
	}
	*count -= batch.count;
	bytes_append_uleb(&listed, batch.count);
	bytes_append(&listed, start.pos, start.left - builds->left);

	int r = put_header(pull, PULLED_BUILDS, listed.count) ?: write_all(pull->fd, listed.items, listed.count);
	if (r < 0)
		return no_room(r, err);
	for (enum pulled_reply reply = PULLED_BINARIES; reply <= PULLED_SPANS; reply++)
		if (add_reply(pull, reply, &batch, err) < 0)
			return err->code;
	return check_hits(pull, &batch, err);
}

static int add_replies(const struct pull *pull, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes list = { 0 };
	const struct strings none = { 0 };

	if (list_builds(pull->server, pull->choice, &list, err) < 0)
		return err->code;

	struct cursor builds = cursor_over(list.items, list.count);
	uint64_t count = cursor_uleb(&builds);
	if (!count && !builds.bad && !builds.left)
		return error_set(
			err, -ENODATA,
			"nothing on the server matches that selector; `profctl fleet binaries` lists what it has");
	while (count)
		if (add_batch(pull, &builds, &count, err) < 0)
			return err->code;
	if (builds.bad || builds.left)
		return pull_refuse_list(err);
	return add_reply(pull, PULLED_TIMES, &none, err) ?: add_reply(pull, PULLED_TALLIES, &none, err);
}

/* Like every database, it is for its owner alone. */
static int install(int image_fd, const char *path, struct error *err)
{
	CLEANUP(freep) char *temporary = xasprintf("%s.XXXXXX", path);
	CLEANUP(bytes_clear) struct bytes image = { 0 };
	CLEANUP(closep) int fd = mkostemp(temporary, O_CLOEXEC);
	int r = fd < 0 ? -errno : pread_file(image_fd, PULLED_MAX_BYTES, &image);

	if (r == 0)
		r = write_all(fd, image.items, image.count);
	if (r == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
		r = -errno;
	if (r < 0 && fd >= 0)
		unlink(temporary);
	return r < 0 ? error_set(err, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}

int pull_database(struct clickhouse *server, struct fleet_choice *choice, bool with_counts, const char *path,
		  json_t **ret, struct error *err)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);
	json_auto_t *result = NULL;

	if (fd < 0)
		return no_room(fd, err);
	/* The target is checked again because a pull can take minutes. */
	if (add_replies(&(struct pull){ server, choice, with_counts, fd }, err) < 0 ||
	    ask_worker(NULL, fd, &result, err) < 0 || pull_check_target(path, err) < 0 || install(fd, path, err) < 0)
		return err->code;
	json_put(result, "path", json_text(path));
	json_put(result, "bytes", json_count((uint64_t)lseek(fd, 0, SEEK_END)));
	*ret = TAKE(result);
	return 0;
}
