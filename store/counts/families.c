#include "store/counts/families.h"

#include <inttypes.h>

#include "store/sql.h"

bool store_find_family(struct store *store, int64_t pid, const char *host, bool with_descendants, struct row_ids *ids,
		       struct family *ret)
{
	CLEANUP(freep) char *mention = xasprintf(" %" PRId64 ":", pid);
	SQL_ROWS *row = sql_open(
		store,
		"WITH found AS MATERIALIZED (SELECT p.id, origin_id, boot_id, pid, start_ticks, started_ns, own, uuid,"
		" host_id, iif(pid = ?1, start_ticks,"
		" CAST(substr(ancestors, instr(ancestors, ?3) + length(?3)) AS INTEGER)) AS head_ticks"
		" FROM process p JOIN origin o ON o.id = p.origin_id WHERE (pid = ?1 OR instr(ancestors, ?3))"
		" AND (?2 IS NULL OR ?2 IN (host_id, host_name))),"
		/* Folded processes have no start time, but their samples come after the head's. */
		" latest AS (SELECT origin_id, boot_id FROM found ORDER BY iif(pid = -1, (SELECT min(w.start_ns)"
		" FROM chunk c JOIN time_window w ON w.id = c.window_id WHERE c.process_id = found.id),"
		" started_ns - (start_ticks - head_ticks) * 10000000) DESC, iif(own, id, 0) DESC, head_ticks DESC, "
		"uuid,"
		" boot_id LIMIT 1),"
		" there AS MATERIALIZED (SELECT * FROM found JOIN latest USING (origin_id, boot_id))"
		" SELECT id, pid != ?1, head_ticks, (SELECT count(DISTINCT host_id) FROM found) FROM there"
		/* A start that was taken from a FORK record may be a tick late. */
		" WHERE head_ticks >= (SELECT max(head_ticks) FROM there) - 1",
		sql_int(pid), sql_text(host), sql_text(mention));
	const size_t before = ids->count;
	struct family found;
	bool descends;

	*ret = (struct family){ 0 };
	for (int64_t id; sql_read(store, row, id, descends, found.start_ticks, found.hosts);) {
		if (descends && !with_descendants)
			continue;
		vec_push(ids, id);
		found.has_descendants = ret->has_descendants || descends;
		*ret = found;
	}
	return ids->count > before;
}

int64_t store_leading_process(struct store *store, const struct row_ids *ids, bool busiest)
{
	return sql_run(
		store,
		"SELECT id FROM (SELECT p.*, max(w.end_ns) AS last_ns, total(c.total * (c.kind = " SQL_IP
		")) AS samples"
		" FROM process p LEFT JOIN chunk c ON c.process_id = p.id"
		" LEFT JOIN time_window w ON w.id = c.window_id"
		" WHERE p.id IN " SQL_IDS(
			"?1") " GROUP BY p.id)"
			      " ORDER BY iif(?2, total(samples) OVER (PARTITION BY executable), 0) DESC,"
			      " executable_id IS NULL, last_ns DESC, samples DESC, pid, start_ticks, variant LIMIT 1",
		sql_ids(ids), sql_int(busiest));
}

struct row_ids store_find_in_cgroups(struct store *store, const struct selector *selector, const struct row_ids *among)
{
	CLEANUP(map_clear) struct map seen = { 0 };
	struct row_ids ids = { 0 };

	vec_each(cgroup, &selector->cgroups) {
		SQL_ROWS *row = sql_open(store,
					 "SELECT id FROM process WHERE (?2 IS NULL OR id IN " SQL_IDS(
						 "?2") ")"
						       " AND instr(cgroup || '/', rtrim(?1, '/') || '/') = 1",
					 sql_text(*cgroup), sql_ids(among));

		for (int64_t id; sql_read(store, row, id);)
			if (!map_put(&seen, (uint64_t)id, &seen))
				vec_push(&ids, id);
	}
	return ids;
}

struct row_ids store_find_in_containers(struct store *store, const struct container_choice *choice,
					const struct row_ids *among)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT id, container_id, container, image, pod, namespace FROM process"
				 " WHERE container_id IS NOT NULL AND (?1 IS NULL OR id IN " SQL_IDS("?1") ")",
				 sql_ids(among));
	const char *container_id, *labels[CONTAINER_LABELS];
	struct row_ids ids = { 0 };

	for (int64_t id; sql_read(store, row, id, container_id, labels[0], labels[1], labels[2], labels[3]);) {
		struct container container = { 0 };

		container_offer(container.id, container_id);
		for (size_t i = 0; i < CONTAINER_LABELS; i++)
			container_offer(container.labels[i], labels[i]);
		if (container_is_chosen(&container, choice))
			vec_push(&ids, id);
	}
	return ids;
}
