#include <fts.h>
#include <sys/stat.h>

#include "client/command.h"
#include "client/debuginfod.h"
#include "client/render/symbols.h"
#include "common/base/debug_search.h"
#include "common/base/map.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

static const struct option_spec options[] = {
	{ "debuginfod", NULL, "download what is lacking from the servers in DEBUGINFOD_URLS" },
	{ "max-size", "SIZE", "the most to download for one file (4G)" },
	{ "timeout", "TIME", "the longest that one download may take (10m)" },
	{ NULL },
};

static json_t *new_report(void)
{
	return json_pack("{s[] s[] si si}", "binaries", "refused", "kept", 0, "not_kept", 0);
}

static void add_count(json_t *report, const json_t *part, const char *key)
{
	json_put(report, key, json_count(json_get_count(report, key) + json_get_count(part, key)));
}

/* The first `named` paths are those that the user named. With `build_id`, they are downloads for that build. */
static int add_files(const struct invocation *invocation, const struct strings *paths, size_t named,
		     const char *build_id, json_t *report, struct error *err)
{
	json_auto_t *params = json_pack("{sI}", "inputs", (json_int_t)paths->count), *told = json_object();
	struct invocation asking = *invocation;
	uint64_t user = geteuid();

	if (!user && getenv("SUDO_UID"))
		parse_number(getenv("SUDO_UID"), 0, UINT32_MAX, &user, err);
	json_put(params, "user", json_count(user));
	if (build_id)
		json_put(params, "build_id", json_text(build_id));
	asking.options.operands.items = paths->items;
	asking.options.operands.count = paths->count;
	do {
		json_auto_t *part = NULL;

		if (command_ask(&asking, "add_symbols", params, &part, err) < 0)
			return err->code;
		json_array_extend(json_object_get(report, "binaries"), json_object_get(part, "binaries"));
		json_each(refusal, json_object_get(part, "refused")) {
			const char *message = json_get_text(refusal, "message");

			if ((json_get_bool(refusal, "faulty") || json_get_count(refusal, "input") < named) &&
			    !json_object_get(told, message))
				json_array_append_new(json_object_get(report, "refused"), json_text(message));
			json_put(told, message, json_true());
		}
		/* It is deleted, or libdebuginfod's cache would give it again. */
		json_each(stray, json_object_get(part, "strays")) {
			if (build_id && (size_t)json_integer_value(stray) < paths->count)
				unlink(paths->items[json_integer_value(stray)]);
			json_array_append_new(
				json_object_get(report, "refused"),
				json_textf("a file that came for the build-id %s is damaged or another build's",
					   build_id));
		}
		add_count(report, part, "kept");
		add_count(report, part, "not_kept");
		json_put(params, "from", json_count(json_get_count(part, "next")));
	} while (json_get_count(params, "from"));
	return 0;
}

/* Links to files are followed, as .build-id consists of them. Links to directories are not, so none can loop. */
static void find_elf_files(char *directory, struct map *seen, struct strings *paths)
{
	FTS *tree = fts_open((char *[]){ directory, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

	for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
		CLEANUP(closep)
		int fd = entry->fts_info == FTS_F || entry->fts_info == FTS_SL ? open_elf(entry->fts_path) : -ENOEXEC;
		struct stat status;

		if (entry->fts_info == FTS_DNR || fd == -EACCES) {
			CLEANUP(freep) char *inert = text_inert(entry->fts_path);

			log_line("warning: cannot read %s", inert);
		}
		if (fd >= 0 && fstat(fd, &status) == 0 &&
		    !map_put(seen, hash_word(status.st_dev) ^ status.st_ino, seen))
			vec_push(paths, xstrdup(entry->fts_path));
	}
	if (tree)
		fts_close(tree);
}

static int add_operands(const struct invocation *invocation, json_t *report, struct error *err)
{
	CLEANUP(strings_clear) struct strings paths = { 0 }, directories = { 0 };
	CLEANUP(map_clear) struct map seen = { 0 };
	struct stat status;

	vec_each(operand, &invocation->options.operands) {
		if (stat(*operand, &status) < 0)
			return error_set(err, -errno, "cannot open %s: %m", *operand);
		if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
			return error_set(err, -EINVAL, "%s is no file or directory; save it to a file first", *operand);
		vec_push(S_ISDIR(status.st_mode) ? &directories : &paths, xstrdup(*operand));
	}

	const size_t named = paths.count;
	vec_each(directory, &directories)
		find_elf_files(*directory, &seen, &paths);
	if (paths.count && add_files(invocation, &paths, named, NULL, report, err) < 0)
		return err->code;
	if (json_array_size(json_object_get(report, "binaries")) ||
	    json_array_size(json_object_get(report, "refused")) || json_get_count(report, "kept") ||
	    json_get_count(report, "not_kept"))
		return 0;
	return error_set(err, -ENODATA,
			 "found no unstripped file and no debug file; unpack a package with dpkg -x first");
}

/* The debug file first. The worker then says whether it needs the binary or dwz's common file too. */
static int download_build(const struct invocation *invocation, struct downloader *downloader, const json_t *binary,
			  json_t *report, struct error *err)
{
	const char *build_id = json_get_text(binary, "build_id"), *label = json_get_text(binary, "path");
	CLEANUP(strings_clear) struct strings paths = { 0 };
	json_auto_t *part = new_report();
	char *path;

	if (downloader_fetch(downloader, DOWNLOAD_DEBUG_FILE, build_id, label, &path, err) < 0)
		return err->code;
	vec_push(&paths, path);
	if (add_files(invocation, &paths, 1, build_id, part, err) < 0)
		return err->code;

	const json_t *added = json_array_get(json_object_get(part, "binaries"), 0);
	const char *wanted[] = { [DOWNLOAD_DEBUG_FILE] = json_get_text(added, "needs_common_file"),
				 [DOWNLOAD_BINARY] = json_get_bool(added, "needs_binary") ? build_id : "" };
	for (enum download what = 0; what < ARRAY_SIZE(wanted); what++) {
		const int r =
			*wanted[what] ? downloader_fetch(downloader, what, wanted[what], label, &path, err) : -ENOENT;

		if (r == 0)
			vec_push(&paths, path);
		else if (r != -ENOENT)
			json_array_append_new(json_object_get(report, "refused"),
					      json_textf("%s: %s", label, err->message));
	}
	if (paths.count > 1)
		return add_files(invocation, &paths, paths.count, build_id, report, err);
	json_array_extend(json_object_get(report, "binaries"), json_object_get(part, "binaries"));
	json_array_extend(json_object_get(report, "refused"), json_object_get(part, "refused"));
	return 0;
}

static int download_lacking(const struct invocation *invocation, struct downloader *downloader, json_t *report,
			    struct error *err)
{
	json_auto_t *lacking = NULL, *asked = json_object();
	json_t *not_found = json_array();

	json_put(report, "not_found", not_found);
	if (command_ask(invocation, "symbols", NULL, &lacking, err) < 0)
		return err->code;
	json_each(binary, json_object_get(lacking, "binaries")) {
		const char *build_id = json_get_text(binary, "build_id"), *path = json_get_text(binary, "path");

		if (!*build_id || !text_is_hex(build_id) || json_object_get(asked, build_id))
			continue;
		json_put(asked, build_id, json_true());

		const int r = download_build(invocation, downloader, binary, report, err);
		if (r == -ENOENT)
			json_array_append_new(not_found, json_text(path));
		else if (r < 0)
			json_array_append_new(json_object_get(report, "refused"),
					      json_textf("%s: %s", path, err->message));
		/* Any other failure would come again for every binary. */
		if (r < 0 && r != -ENOENT && r != -EFBIG && r != -ETIME)
			break;
	}
	return 0;
}

static int open_downloader(const struct options *given, struct downloader **ret, struct error *err)
{
	const char *size = options_get(given, "max-size"), *time = options_get(given, "timeout");
	uint64_t max_bytes;
	int64_t timeout_ns;

	if (!options_get(given, "debuginfod"))
		return size || time ? error_set(err, -EUSAGE, "--max-size and --timeout go with --debuginfod") : 0;
	if (parse_size(size ?: "4G", &max_bytes, err) < 0)
		return error_prefix(err, "--max-size");
	if (parse_duration(time ?: "10m", &timeout_ns, err) < 0)
		return error_prefix(err, "--timeout");
	return downloader_new(max_bytes, timeout_ns, ret, err);
}

static int run_symbols(const struct invocation *invocation, struct error *err)
{
	CLEANUP(downloader_freep) struct downloader *downloader = NULL;
	json_auto_t *report = NULL;

	if (open_downloader(&invocation->options, &downloader, err) < 0)
		return err->code;
	if (!downloader && !invocation->options.operands.count) {
		if (command_ask(invocation, "symbols", NULL, &report, err) < 0)
			return err->code;
		command_print(invocation, render_lacking_symbols, report);
		return 0;
	}
	report = new_report();
	if ((invocation->options.operands.count && add_operands(invocation, report, err) < 0) ||
	    (downloader && download_lacking(invocation, downloader, report, err) < 0))
		return err->code;
	command_print(invocation, render_added_symbols, report);
	fflush(stdout);
	json_each(message, json_object_get(report, "refused"))
		log_line("%s", json_string_value(message));
	if (json_get_count(report, "not_kept"))
		log_line(
			"there is no room for %s files of builds that the database does not have; give them again once "
			"it has, or raise cache_size in profd.conf",
			format_count(json_get_count(report, "not_kept")).text);
	return json_array_size(json_object_get(report, "refused")) ||
	       (json_get_count(report, "not_kept") && !json_array_size(json_object_get(report, "binaries")));
}

const struct command command_symbols = {
	.name = "symbols",
	.operands = "[FILE|DIRECTORY]...",
	.summary = "add names and debug information to stripped binaries, or list those that lack them",
	.options = options,
	.run = run_symbols,
};
