#include "common/model/window/process.h"
#include "store/retention/rollup.h"
#include "store/sql.h"

#define SHORT_LIFE_NS (600 * NS_PER_SECOND)
#define STEP_PROCESSES 500

struct brief_process {
	int64_t id, pid;
	uint64_t start_ticks, life_ns;
	const char *ancestors, *labels;
};

DEFINE_ROWS(brief_processes, struct brief_process)

static bool has_long_lived_row(struct store *store, int64_t descendant_id, int32_t pid, uint64_t start_ticks)
{
	return sql_run(
		store,
		"SELECT 1 FROM process a JOIN process d USING (origin_id, boot_id) WHERE d.id = ?1 AND a.pid = ?2"
		" AND a.start_ticks = ?3 AND ifnull(a.seen_ns - a.started_ns >= ?4, a.seen_ns IS NULL)",
		sql_int(descendant_id), sql_int(pid), sql_uint(start_ticks), sql_int(SHORT_LIFE_NS));
}

/*
 * A server's short-lived workers stay in its history, while the brief parents of a build would keep every process
 * apart. Those above a long-lived ancestor are the same for all that descend from it, so they stay too. `known` holds
 * what was found out about running ones.
 */
static const char *lasting_ancestors(struct store *store, const struct brief_process *process, running_fn *running,
				     struct map *known)
{
	static bool answers[] = { false, true };
	const char *rest = process->ancestors;
	const uint64_t seen_ticks = process->start_ticks + process->life_ns / NS_PER_TICK;

	for (char *end; *rest; rest = end) {
		int32_t pid = (int32_t)strtol(rest, &end, 10);

		if (*end != ':')
			return "";

		uint64_t start_ticks = strtoull(end + 1, &end, 10);
		if (seen_ticks >= start_ticks + SHORT_LIFE_NS / NS_PER_TICK)
			break;

		const uint64_t key = hash_bytes(rest, strlen(rest));
		if (!map_get(known, key))
			map_put(known, key, &answers[running(pid, start_ticks)]);
		if (*(bool *)map_get(known, key) || has_long_lived_row(store, process->id, pid, start_ticks))
			break;
	}
	return rest;
}

/* The chunks stay apart until their window is next rolled up. A hash of what they share stands for a start time. */
static void fold(struct store *store, int64_t id, const char *labels, const char *ancestors)
{
	CLEANUP(freep) char *likeness = xasprintf("%s%s", labels, ancestors);
	int64_t group =
		sql_run(store,
			"INSERT INTO process (origin_id, boot_id, pid, start_ticks, comm, uid, cgroup, unit,"
			" executable, executable_id, ancestors, container_id, container, image, pod, namespace)"
			" SELECT origin_id, iif(?3 = '', '', boot_id), -1, ?2,"
			" comm, uid, cgroup, unit, executable, executable_id, ?3,"
			" container_id, container, image, pod, namespace FROM process WHERE id = ?1"
			" ON CONFLICT DO UPDATE SET pid = pid RETURNING id",
			sql_int(id), sql_uint(hash_bytes(likeness, strlen(likeness)) >> 1), sql_text(ancestors));

	sql_run(store,
		"UPDATE merge_unit SET rollups = rollups + 1"
		" WHERE id IN (SELECT unit_id FROM chunk WHERE process_id = ?1)",
		sql_int(id));
	sql_run(store, "UPDATE chunk SET process_id = ?2 WHERE process_id = ?1", sql_int(id), sql_int(group));
	sql_run(store, "DELETE FROM process WHERE id = ?1", sql_int(id));
}

int64_t store_fold_processes(struct store *store, int64_t before_ns, running_fn *running)
{
	CLEANUP(map_clear) struct map known = { 0 };
	sqlite3_stmt *row =
		sql_open(store,
			 "SELECT id, pid, start_ticks, ifnull(ancestors, ''), max(seen_ns - started_ns, 0) AS life_ns,"
			 " json_array(cgroup, comm, uid, executable, executable_id) || ifnull(image, '') AS labels"
			 " FROM process"
			 " WHERE seen_ns < ?1 AND abs(seen_ns - ifnull(started_ns, seen_ns)) < ?2"
			 " AND +origin_id IN (SELECT id FROM origin WHERE own) LIMIT ?3",
			 sql_int(before_ns), sql_int(SHORT_LIFE_NS), sql_int(STEP_PROCESSES));
	CLEANUP(brief_processes_clear)
	struct brief_processes found =
		sql_collect(store, row, brief_processes, id, pid, start_ticks, ancestors, life_ns, labels);

	vec_each(process, &found) {
		if (running((int32_t)process->pid, process->start_ticks))
			sql_run(store, "UPDATE process SET seen_ns = NULL WHERE id = ?1", sql_int(process->id));
		else
			fold(store, process->id, process->labels, lasting_ancestors(store, process, running, &known));
	}
	return (int64_t)found.count;
}
