#include "store/merge/imports.h"

#include "common/base/text/text.h"
#include "common/model/tally.h"
#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "store/evidence/sql.h"
#include "store/stored_segments.h"

#define RECORDED_ID_DIGITS 40

int64_t store_begin_import(struct store *staging)
{
	sql_run(staging, "SAVEPOINT import");
	return sql_run(staging, "INSERT INTO origin (uuid, kind, own, host_id, host_name, label)"
				" VALUES ('', 'import', 0, '', '', '') RETURNING id");
}

void store_seal_import(struct store *staging, int64_t origin_id, const struct import_record *record)
{
	CLEANUP(freep) char *host = text_inert(record->host_name), *label = text_inert(record->label);

	sql_run(staging, "UPDATE origin SET uuid = ?2, host_id = ?3, host_name = ?3, label = ?4 WHERE id = ?1",
		sql_int(origin_id), sql_text(record->uuid), sql_text(host), sql_text(label));
	sql_run(staging, "UPDATE time_window SET start_ns = ?2, end_ns = ?3, frequency_hz = ?4 WHERE origin_id = ?1",
		sql_int(origin_id), sql_int(record->start_ns), sql_int(record->end_ns), sql_uint(record->frequency_hz));
	sql_run(staging, "UPDATE merge_unit SET day = ?2, version = 1 WHERE origin_id = ?1", sql_int(origin_id),
		sql_int(record->end_ns / NS_PER_DAY));
	sql_run(staging, "RELEASE import");
}

void store_cancel_import(struct store *staging)
{
	sql_script(staging, "ROLLBACK TO import; RELEASE import");
}

void store_drop_branch_counts(struct store *staging, int64_t origin_id)
{
	sql_run(staging,
		"DELETE FROM chunk WHERE kind != ?2 AND " SQL_IS_COUNTS(
			"kind") " AND unit_id IN (SELECT id FROM merge_unit WHERE origin_id = ?1)",
		sql_int(origin_id), sql_int(COUNT_IP));
	for (enum tally tally = TALLY_EMPTY_BRANCHES; tally < TALLIES; tally++)
		sql_run(staging,
			"DELETE FROM tally WHERE name = ?2 AND unit_id IN (SELECT id FROM merge_unit WHERE origin_id = "
			"?1)",
			sql_int(origin_id), sql_text(tally_name(tally)));
	sql_run(staging,
		"DELETE FROM merge_unit AS u WHERE origin_id = ?1 AND NOT EXISTS (SELECT 1 FROM chunk WHERE unit_id = "
		"u.id)"
		" AND NOT EXISTS (SELECT 1 FROM tally WHERE unit_id = u.id)",
		sql_int(origin_id));
}

bool store_has_origin(struct store *store, const char *uuid)
{
	/* A recording may be imported again if its samples have expired, or only some of them came with a snapshot. */
	return sql_run(store,
		       "SELECT id FROM origin WHERE uuid = ?1 AND whole AND (id IN (SELECT origin_id FROM merge_unit)"
		       " OR id NOT IN (SELECT origin_id FROM evidence WHERE source = " SQL_SAMPLES "))",
		       sql_text(uuid));
}

/* How many digits of a build-id can be compared: a recording may have cut it, or padded it with zeroes. */
static size_t significant_digits(const char *build_id)
{
	size_t length = MIN(strlen(build_id), RECORDED_ID_DIGITS);

	while (length >= 2 && build_id[length - 1] == '0' && build_id[length - 2] == '0')
		length -= 2;
	return length;
}

bool build_id_matches(const char *recorded, const char *whole)
{
	size_t length = significant_digits(recorded);

	return length && length == significant_digits(whole) && strncmp(recorded, whole, length) == 0;
}

char *provisional_identity(const char *build_id, const char *uuid, const char *path)
{
	CLEANUP(freep) char *inert = text_inert(path);

	if (*build_id)
		return xasprintf("recorded:%.*s", (int)significant_digits(build_id), build_id);
	return xasprintf("recorded:%s:%s", uuid, inert);
}

bool identity_is_provisional(const char *identity)
{
	return starts_with(identity, "recorded:");
}

static void join_evidence(struct store *store, int64_t from_id, int64_t to_id)
{
	CLEANUP(evidence_keys_clear) struct evidence_keys keys = store_list_evidence(store, from_id, NULL);

	vec_each(key, &keys) {
		CLEANUP(stored_record_clear) struct stored_record moved = { 0 };

		store_read_record(store, key, &moved);
		key->binary_id = to_id;
		store_unite_record(store, key, &moved);
	}
}

void store_move_binary(struct store *store, int64_t from_id, int64_t to_id)
{
	static const char *const steps[] = {
		/* The two can be parts of one recording, under two paths. */
		"INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples, line, run)"
		" SELECT origin_id, ?2, event_id, day, version, samples, line, run FROM merge_unit WHERE binary_id = ?1"
		" ON CONFLICT DO UPDATE SET samples = count_add(samples, excluded.samples)",
		"UPDATE chunk SET unit_id = (SELECT new.id FROM merge_unit old JOIN merge_unit new"
		" USING (origin_id, event_id, day, line) WHERE old.id = unit_id AND new.binary_id = ?2)"
		" WHERE unit_id IN (SELECT id FROM merge_unit WHERE binary_id = ?1)",
		"DELETE FROM merge_unit WHERE binary_id = ?1",
		"UPDATE process SET executable_id = ?2 WHERE executable_id = ?1",
		"UPDATE stack_binary SET binary_id = ?2 WHERE binary_id = ?1",
		"INSERT OR IGNORE INTO binary_path SELECT ?2, path FROM binary_path WHERE binary_id = ?1",
		"UPDATE OR IGNORE survey SET binary_id = ?2 WHERE binary_id = ?1",
		"DELETE FROM binary WHERE id = ?1",
	};

	if (from_id == to_id)
		return;
	join_evidence(store, from_id, to_id);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		sql_run(store, steps[i], sql_int(from_id), sql_int(to_id));
}

static uint64_t settle(struct store *store, int64_t binary_id, const char *build_id, const char *uuid, const char *path)
{
	CLEANUP(freep) char *identity = provisional_identity(build_id, uuid, path);
	SQL_ROWS *row = sql_open(store,
				 "SELECT id, identity FROM binary WHERE identity = ?1"
				 " OR (identity > ?1 || '@' AND identity < ?1 || '@g')",
				 sql_text(identity));
	CLEANUP(row_ids_clear) struct row_ids fitting = { 0 };
	const char *whole;

	for (int64_t id; sql_read(store, row, id, whole);) {
		const struct recorded_mapping mapping = recorded_mapping_of(whole);
		CLEANUP(freep) char *expected = recorded_mapping_append(identity, &mapping);

		/* A path may have an @ of its own. */
		if (streq(whole, expected) && store_binary_fits(store, binary_id, &mapping))
			vec_push(&fitting, id);
	}
	vec_each(id, &fitting)
		store_move_binary(store, *id, binary_id);
	return fitting.count;
}

uint64_t store_settle_binary(struct store *store, int64_t binary_id, struct store *staging)
{
	CLEANUP(binary_matches_clear)
	struct binary_matches found = sql_collect(
		store, sql_open(store, "SELECT identity, build_id FROM binary WHERE id = ?1", sql_int(binary_id)),
		binary_matches, identity, build_id);

	if (!found.count)
		return 0;

	uint64_t settled = *found.items->build_id ? settle(store, binary_id, found.items->build_id, "", "") : 0;
	/* Without an id, only a second import of the same recording can say which file a path was. */
	SQL_ROWS *row = sql_open(staging,
				 "SELECT DISTINCT o.uuid, p.path FROM binary b JOIN merge_unit u ON u.binary_id = b.id"
				 " JOIN origin o ON o.id = u.origin_id JOIN binary_path p ON p.binary_id = b.id"
				 " WHERE b.identity = ?1 AND o.kind = 'import'",
				 sql_text(found.items->identity));

	for (const char *uuid, *path; sql_read(staging, row, uuid, path);)
		settled += settle(store, binary_id, "", uuid, path);
	return settled;
}

uint64_t store_rebind_imports(struct store *store, struct store *staging)
{
	SQL_ROWS *row =
		sql_open(staging, "SELECT DISTINCT o.uuid, b.identity, b.path FROM binary b"
				  " JOIN merge_unit u ON u.binary_id = b.id JOIN origin o ON o.id = u.origin_id"
				  " WHERE b.code_hash IS NOT NULL AND o.kind = 'import' AND b.kind != 'anonymous'");
	uint64_t rebound = 0;

	for (const char *uuid, *identity, *path; sql_read(staging, row, uuid, identity, path);) {
		int64_t origin = sql_run(store, "SELECT id FROM origin WHERE uuid = ?1", sql_text(uuid));
		int64_t right = store_find_binary(store, identity);
		int64_t wrong = sql_run(store,
					"SELECT binary_id FROM merge_unit JOIN binary_path USING (binary_id)"
					" WHERE origin_id = ?1 AND path = ?3 AND NOT EXISTS"
					" (SELECT 1 FROM merge_unit WHERE origin_id = ?1 AND binary_id = ?2)",
					sql_int(origin), sql_int(right), sql_text(path));
		const struct sql_value *values = SQL_VALUES(sql_int(origin), sql_int(wrong), sql_int(right));

		if (!right || !wrong)
			continue;
		sql_run_with(store, "UPDATE merge_unit SET binary_id = ?3 WHERE origin_id = ?1 AND binary_id = ?2",
			     values);
		sql_run_with(store, "UPDATE process SET executable_id = ?3 WHERE origin_id = ?1 AND executable_id = ?2",
			     values);
		sql_run_with(store,
			     "UPDATE stack_binary SET binary_id = ?3 WHERE binary_id = ?2"
			     " AND unit_id IN (SELECT id FROM merge_unit WHERE origin_id = ?1)",
			     values);
		rebound++;
	}
	return rebound;
}

struct binary_matches store_trusted_binary(struct store *store, const char *build_id,
					   const struct recorded_mapping *mapping, int64_t uid)
{
	CLEANUP(freep) char *start = xstrndup(build_id, significant_digits(build_id));
	sqlite3_stmt *row =
		sql_open(store,
			 "SELECT id, identity, build_id, ifnull(code_hash, '') FROM binary b"
			 " JOIN layout l ON l.binary_id = b.id"
			 " WHERE identity > ?1 AND identity < ?1 || 'g' AND kind = 'file' AND owner_uid IN (0, ?2)",
			 sql_text(start), sql_int(uid));
	struct binary_matches found = sql_collect(store, row, binary_matches, id, identity, build_id, code_hash);
	size_t fitting = 0;

	vec_each(binary, &found)
		if (store_binary_fits(store, binary->id, mapping))
			found.items[fitting++] = *binary;
	found.count = fitting == 1 && build_id_matches(build_id, found.items->build_id);
	return found;
}
