/* The worker writes to a file without a name, so that the user's file appears only when all is well. */
#include <fcntl.h>
#include <sys/stat.h>

#include "client/command.h"
#include "client/render/labels.h"
#include "client/replace_file.h"
#include "common/base/seal.h"

static const struct option_spec options[] = {
	{ "binary", "NAME", "one program or library, with all its builds (everything)" },
	{ "since", "TIME", "from the UTC day of this time, such as 2d or 2026-12-01" },
	{ "until", "TIME", "to the end of the UTC day in which this period ends" },
	{ "host", "NAME", "one host of a merged database, by name or id" },
	{ "event", "NAME", "the counts of one event (all)" },
	{ NULL },
};

static int check_replaceable(const char *path, struct error *err)
{
	CLEANUP(closep) int fd = open_regular(path);
	CLEANUP(freep) char *log = xasprintf("%s-wal", path);

	if (fd < 0 && fd != -ENOENT)
		return error_set(err, fd, "cannot replace %s: %m", path);

	enum seal_state state = fd >= 0 && lseek(fd, 0, SEEK_END) ? seal_look(fd) : SEAL_PRESENT;
	if (state != SEAL_PRESENT)
		return error_set(err, -EEXIST, "%s is %s; choose another name, or remove it first", path,
				 state == SEAL_NONE ? "a database, not an earlier snapshot"
						    : "not an earlier snapshot");
	/* SQLite would take it for the snapshot's. */
	if (access(log, F_OK) == 0)
		return error_set(err, -EEXIST, "%s belongs to a database of that name; choose another name", log);
	return 0;
}

static int write_in_place(int from, const char *path, struct error *err)
{
	CLEANUP(closep) int fd = streq(path, "-") ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CLOEXEC);
	int r = fd < 0 ? -errno : copy_to_end(from, fd);

	return r < 0 ? error_set(err, r, "cannot write the snapshot: %m") : 0;
}

static int run_snapshot(const struct invocation *given, struct error *err)
{
	if (given->options.operands.count != 1)
		return error_set(err, -EUSAGE, "snapshot takes one file to write, or - for standard output");

	const char *name = given->options.operands.items[0];
	bool to_stdout = streq(name, "-");
	CLEANUP(freep) char *path = realpath(name, NULL) ?: xstrdup(name);
	json_auto_t *params = NULL, *result = NULL;
	struct invocation invocation = *given;
	struct stat status;
	bool streams = to_stdout || (stat(name, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)));

	if (to_stdout && given->json)
		return error_set(err, -EUSAGE, "--json describes the snapshot, so the snapshot itself needs a file");
	if (to_stdout && isatty(STDOUT_FILENO))
		return error_set(err, -EUSAGE, "a snapshot is not text; name a file, or redirect the output");
	if (command_selector(given, &params, err) < 0 || (!streams && check_replaceable(path, err) < 0))
		return err->code;

	CLEANUP(closep) int fd = scratch_file(NULL);
	if (fd < 0)
		return error_set(err, fd, "cannot make a temporary file: %m; TMPDIR chooses where");
	invocation.output_fd = &fd;
	invocation.options.operands.count = 0; /* it is no input */
	if (command_ask(&invocation, "snapshot", params, &result, err) < 0)
		return err->code == -ENOSPC ? error_prefix(err, "in TMPDIR") : err->code;
	lseek(fd, 0, SEEK_SET);
	if ((streams ? write_in_place(fd, name, err) : check_replaceable(path, err) ?: replace_file(fd, path, err)) < 0)
		return err->code;
	if (given->json)
		command_print_json(stdout, result);
	else if (!to_stdout)
		log_line("wrote %s samples of %s %s to %s (%s)", count_label(result, "samples").text,
			 count_label(result, "binaries").text,
			 json_get_count(result, "binaries") == 1 ? "binary" : "binaries", name,
			 size_label(result, "bytes").text);
	return 0;
}

const struct command command_snapshot = {
	.name = "snapshot",
	.operands = "FILE|-",
	.summary = "write a database for another machine to read or merge",
	.options = options,
	.run = run_snapshot,
};
