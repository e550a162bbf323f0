#include "client/file_server.h"

#include <sys/stat.h>

#include "client/input_file.h"
#include "client/recorded_files.h"
#include "common/base/debug_search.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

#define MAX_WANT_BYTES MIB

struct answer {
	json_t *reply;
	struct fd_list fds;
};

static void answer_clear(struct answer *answer)
{
	json_decref(answer->reply);
	fd_list_close(&answer->fds);
}

static void offer_elf(struct answer *answer, const char *path, const char *how)
{
	CLEANUP(freep) char *absolute = realpath(path, NULL);
	int fd = answer->fds.count >= WIRE_MAX_FDS ? -1 : streq(path, "[vdso]") ? open_own_vdso() : open_elf(path);

	if (fd < 0)
		return;
	vec_push(&answer->fds, fd);
	json_array_append_new(json_object_get(answer->reply, "files"),
			      json_pack("{so ss}", "path", json_text(absolute ? absolute : path), "how", how));
}

/* Frees the path. */
static void offer_made_path(struct answer *answer, char *path, const char *how)
{
	offer_elf(answer, path, how);
	free(path);
}

static void offer_binaries(const struct file_server *server, const json_t *want, struct answer *answer)
{
	const char *id = json_get_text(want, "build_id"), *home = getenv("HOME");
	bool has_id = text_is_hex(id) && strlen(id) > 2;

	if (server->binary)
		offer_elf(answer, server->binary, "named");
	if (server->symfs && has_id)
		offer_made_path(answer, xasprintf("%s/.build-id/%.2s/%s", server->symfs, id, id + 2), "symfs");
	json_each(inert, json_object_get(want, "paths")) {
		CLEANUP(freep) char *path = text_unescape(json_string_value(inert) ?: "");

		if (server->symfs) {
			offer_made_path(answer, xasprintf("%s/%s", server->symfs, path), "symfs");
			offer_made_path(answer, xasprintf("%s/%s", server->symfs, text_basename(path)), "symfs");
		}
		/* Nothing but its id, or that of its kernel, shows that a vDSO is ours. */
		if (*path == '/' || has_id || json_get_bool(want, "same_kernel"))
			offer_elf(answer, path, "path");
	}
	/* perf keeps a copy of what it records. */
	if (home && has_id)
		offer_made_path(answer, xasprintf("%s/.debug/.build-id/%.2s/%s/elf", home, id, id + 2), "path");
}

/* Whoever can write beside a binary must not get to name its functions. */
static bool may_describe(const char *debug_path, const char *binary_path)
{
	struct stat debug, binary;

	return stat(debug_path, &debug) == 0 && (debug.st_uid == 0 || debug.st_uid == geteuid() ||
						 (stat(binary_path, &binary) == 0 && binary.st_uid == debug.st_uid));
}

static bool is_offered(const struct answer *answer, const char *path)
{
	struct stat wanted, status;

	if (stat(path, &wanted) < 0)
		return false;
	vec_each(fd, &answer->fds)
		if (fstat(*fd, &status) == 0 && status.st_dev == wanted.st_dev && status.st_ino == wanted.st_ino)
			return true;
	return false;
}

/* What is below a root was put there by the user, whoever owns it. */
static void offer_found(struct answer *answer, const char *root, const char *binary_path, const json_t *want)
{
	const struct strings directories = { (char *[]){ (char *)DEFAULT_DEBUG_DIRECTORY, (char *)"" }, *root ? 2 : 1 };
	CLEANUP(strings_clear) struct strings paths = { 0 };

	debug_search_wanted(root, &directories, binary_path, want, &paths);
	vec_each(path, &paths)
		if ((*root || may_describe(*path, binary_path)) && !is_offered(answer, *path))
			offer_elf(answer, *path, *root ? "symfs" : "path");
}

static void offer_debug_files(const struct file_server *server, const json_t *want, struct answer *answer)
{
	CLEANUP(freep) char *path = text_unescape(json_get_text(want, "path"));
	CLEANUP(freep) char *at_top = xasprintf("/%s", text_basename(path));

	/* An unstripped copy serves as a debug file. */
	if (server->binary && streq(json_get_text(want, "want"), "debug"))
		offer_elf(answer, server->binary, "named");
	if (server->symfs && streq(json_get_text(want, "want"), "debug")) {
		offer_made_path(answer, xasprintf("%s/%s", server->symfs, path), "symfs");
		offer_made_path(answer, xasprintf("%s%s", server->symfs, at_top), "symfs");
		offer_made_path(answer, xasprintf("%s%s.debug", server->symfs, at_top), "symfs");
	}
	if (server->binary)
		offer_found(answer, "", server->binary, want);
	if (server->symfs) {
		offer_found(answer, server->symfs, path, want);
		offer_found(answer, server->symfs, at_top, want);
	}
	offer_found(answer, "", path, want);
}

static void offer_input(const struct file_server *server, const json_t *want, struct answer *answer)
{
	uint64_t number = json_get_count(want, "number");
	const json_t *part = json_object_get(want, "part");
	struct error err;

	if (number >= server->input_count)
		return;

	const char *name = server->inputs[number];
	CLEANUP(freep) char *absolute = realpath(name, NULL);
	int fd = input_file_open(name, want, answer->reply, &err);
	json_put(answer->reply, "name", json_text(streq(name, "-") ? "standard input" : name));
	json_put(answer->reply, "path", json_text(absolute ? absolute : name));
	if (fd >= 0)
		vec_push(&answer->fds, fd);
	else if (!part || fd != -ENOENT)
		json_put(answer->reply, "error", json_text(err.message));
}

/* For each path, where those of its endings start that name a file below the root. */
static json_t *find_tails(const char *root, const json_t *paths)
{
	json_t *all = json_array();

	json_each(item, paths) {
		const char *path = json_string_value(item) ?: "";
		json_t *tails = json_array();

		for (const char *tail = path; *(tail += strspn(tail, "/")); tail += strcspn(tail, "/")) {
			CLEANUP(freep) char *raw = text_unescape(tail), *place = xasprintf("%s/%s", root, raw);
			struct stat status;

			if (!starts_with(raw, "./") && !strstr(raw, "../") && stat(place, &status) == 0 &&
			    S_ISREG(status.st_mode))
				json_array_append_new(tails, json_integer(tail - path));
		}
		json_array_append_new(all, tails);
	}
	return all;
}

int file_server_answer(const struct file_server *server, struct wire *wire, struct error *err)
{
	for (;;) {
		CLEANUP(answer_clear) struct answer answer = { json_pack("{s[]}", "files") };
		json_auto_t *want = NULL;
		int r = wire_next(wire, MAX_WANT_BYTES, &want, err);
		const char *kind = json_get_text(want, "want");

		if (r <= 0)
			return r;
		json_put(answer.reply, "has_symfs", json_boolean(server->symfs));
		if (streq(kind, "named") && server->binary)
			offer_elf(&answer, server->binary, "named");
		else if (streq(kind, "binary"))
			offer_binaries(server, want, &answer);
		else if (streq(kind, "debug") || streq(kind, "common") || streq(kind, "dwp") || streq(kind, "dwo"))
			offer_debug_files(server, want, &answer);
		else if (streq(kind, "output") && server->output_fd)
			vec_push(&answer.fds, dup(*server->output_fd));
		else if (streq(kind, "text") && server->texts && json_get_count(want, "number") < server->texts->count)
			vec_push(&answer.fds, dup(server->texts->items[json_get_count(want, "number")]));
		else if (streq(kind, "sources") && server->source_root)
			json_put(answer.reply, "tails",
				 find_tails(server->source_root, json_object_get(want, "paths")));
		else if (streq(kind, "input"))
			offer_input(server, want, &answer);
		else if (json_get_count(want, "number") < server->input_count)
			recorded_files_offer(server->symfs, server->inputs[json_get_count(want, "number")], want,
					     answer.reply, &answer.fds);
		if (wire_send(wire->fd, answer.reply, &answer.fds, err) < 0)
			return err->code;
	}
}
