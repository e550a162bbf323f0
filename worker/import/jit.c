#include "worker/import/jit.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/binary/jit/naming.h"
#include "store/catalog.h"
#include "worker/files.h"

#define MAX_WARNINGS 3
/* No flush waits for an import, and a jitdump holds all the code as well. */
#define MAX_READ_BYTES (16 * GIB)
/* For the coarse times of files, and for the time that perf takes to finish its own. */
#define SLACK_NS (5 * NS_PER_SECOND)

/* The earliest wall time that a record's time can mean. Unless it says, the recording may be a copy made later. */
static int64_t earliest_wall_ns(const struct jit_import *import, uint64_t time_ns)
{
	const struct recording *recording = import->recording;
	const uint64_t by_file = (uint64_t)import->modified_ns - recording->last_ns;
	const int64_t by_boot = clock_wall_ns() - clock_monotonic_ns() - (int64_t)(time_ns / 1000); /* clocks drift */

	return (int64_t)(time_ns + (uint64_t)(recording->wall_offset_ns ?: MIN((int64_t)by_file, by_boot)));
}

static bool is_stale(const struct jit_import *import, const struct process *process, int fd)
{
	struct stat status;

	return process->born_ns && fstat(fd, &status) == 0 &&
	       status.st_mtim.tv_sec <
		       earliest_wall_ns(import, process->born_ns) / NS_PER_SECOND - SLACK_NS / NS_PER_SECOND;
}

static int open_log(struct jit_import *import, const struct process *process, const char *path)
{
	const char *host = import->recording->host_name;
	CLEANUP(offer_clear)
	struct offer offer = files_ask(&import->query->client,
				       json_pack("{ss so si so sb}", "want", "jit", "path", json_text(path), "pid",
						 process->pid, "number", json_count(import->number), "here",
						 !host || streq(host, import->query->host_name ?: "")));

	if (offer.fds.count && (json_get_bool(offer.reply, "chosen") || !is_stale(import, process, offer.fds.items[0])))
		return TAKE_FD(offer.fds.items[0]);
	if ((offer.fds.count || json_object_get(offer.reply, "refused")) && import->warnings++ < MAX_WARNINGS)
		query_warn(import->query, "%s is not used, as it is %s; if it is right, put it in a folder for --symfs",
			   path, offer.fds.count ? "older than its process" : "another user's");
	return -1;
}

void jit_import_name(struct jit_import *import, struct series *series)
{
	const struct process *process = series->process;
	CLEANUP(freep) char *map_path = xasprintf("/tmp/perf-%d.map", process->pid);
	const char *dump_path = recording_jit_dump(import->recording, process->pid);
	struct jit_round round = { JIT_DUMP, .until_ns = UINT64_MAX, .now_ns = UINT64_MAX, .ended = true };
	CLEANUP(closep) int fd = series->jit.count && dump_path ? open_log(import, process, dump_path) : -1;
	uint64_t budget = MAX_READ_BYTES;

	/* A jitdump comes first here, because only it has times. */
	if (fd < 0 && series->jit.count) {
		round.format = JIT_PERF_MAP;
		fd = open_log(import, process, map_path);
	}
	if (fd < 0)
		return;

	CLEANUP(jit_progress_clear) struct jit_progress progress = { 0 };
	const struct jit_growths unknown = { 0 };
	CLEANUP(code_log_clear) struct code_log log = { fd, &round, &unknown, .budget = &budget };

	if (!import->table.layout)
		name_table_init(&import->table, &(struct bytes){ 0 }, NULL);
	jit_name_samples(&progress, &log, &import->table, &series->jit);
	series_count_by_slot(series);
}

int64_t jit_import_stage(struct jit_import *import, struct store *staging)
{
	CLEANUP(bytes_clear) struct bytes layout = { 0 };

	if (!import->table.used)
		return store_pseudo_binary(staging, BINARY_ANONYMOUS);
	name_table_encode(&import->table, &layout);

	/* Of two imports, a merge keeps the greater identity, which has the more names. */
	CLEANUP(freep) char *hash = xasprintf("%016" PRIx64, hash_bytes(layout.items, layout.count));
	CLEANUP(freep) char *identity = xasprintf("jit:%04x:%s", import->table.used, hash);
	const int64_t id =
		store_add_binary(staging, &(struct binary_record){ BINARY_ANONYMOUS, identity, "", hash, "[jit]" });
	store_offer_layout(staging, id, NAMES_SYMTAB, (int64_t)json_get_count(import->query->daemon, "uid"), &layout);
	return id;
}
