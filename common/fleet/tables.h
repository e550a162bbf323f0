/*
 * The tables that `profctl push` fills and `profctl fleet` reads; docs/reference/clickhouse.md describes them. These
 * lists are the only place that knows the order of the columns.
 *
 * The highest version of a key replaces the others, so a repeated insert changes nothing. The server replaces rows
 * when it finds the time, so read with FINAL. Texts are inert.
 */
#pragma once

#include "common/fleet/row_binary.h"

#define TABLES_FORMAT 2

/* The digit is the format that brought the table. Its columns never change, so releases can share a server. */
#define TABLE_BINARIES "profd1_binaries"
#define TABLE_PATHS "profd1_paths"
#define TABLE_SURVEYS "profd1_surveys"
#define TABLE_OLD_ROSTERS "profd1_rosters"
#define TABLE_COUNTS "profd1_counts"
#define TABLE_EVIDENCE "profd1_evidence"
#define TABLE_SENT "profd1_sent"
#define TABLE_SITES "profd2_sites"
#define TABLE_ROSTERS "profd2_rosters"
#define TABLE_LOSSES "profd2_losses"
#define TABLE_WITHDRAWALS "profd2_withdrawals"
#define TABLE_RUNS "profd2_runs"

/* In the order in which rows must arrive: none needs a row of a later table. */
enum fleet_table_id {
	FLEET_BINARIES,
	FLEET_PATHS,
	FLEET_SURVEYS,
	FLEET_SITES,
	FLEET_ROSTERS,
	FLEET_LOSSES,
	FLEET_EVIDENCE,
	FLEET_RUNS,
	FLEET_WITHDRAWALS,
	FLEET_COUNTS,
	FLEET_SENT,
	FLEET_PUSHED_TABLES,
	FLEET_OLD_ROSTERS = FLEET_PUSHED_TABLES, /* only release 0.1.0 writes to it */
	FLEET_TABLES,
};

struct fleet_table {
	const char *name, *label; /* the label is its key in the summary of a push */
	const struct row_column *columns;
	const char *engine;
};

extern const struct fleet_table fleet_tables[FLEET_TABLES];

/* clang-format off */
/* code_hash is empty while the identity is provisional, and layout is empty if no file was seen. */
#define FLEET_BINARY(X, R) X(R, identity, TEXT) X(R, version, U64) X(R, kind, TEXT) X(R, build_id, TEXT) \
	X(R, code_hash, TEXT) X(R, path, TEXT) X(R, names, U8) X(R, owner_uid, I64) X(R, layout, BLOB)
DEFINE_ROW(fleet_binary, FLEET_BINARY)

#define FLEET_PATH(X, R) X(R, identity, TEXT) X(R, path, TEXT)
DEFINE_ROW(fleet_path, FLEET_PATH)

#define FLEET_SURVEY(X, R) X(R, identity, TEXT) X(R, version, U64) X(R, owner_uid, I64) X(R, survey, BLOB)
DEFINE_ROW(fleet_survey, FLEET_SURVEY)

#define FLEET_SITE_TABLE(X, R) X(R, hash, TEXT) X(R, sites, BLOB)
DEFINE_ROW(fleet_site_table, FLEET_SITE_TABLE)

#define FLEET_ROSTER(X, R) X(R, hash, TEXT) X(R, sites_hash, TEXT) X(R, armed, BLOB) X(R, refused, BLOB)
DEFINE_ROW(fleet_roster, FLEET_ROSTER)

#define FLEET_OLD_ROSTER(X, R) X(R, hash, TEXT) X(R, marks, BLOB)
DEFINE_ROW(fleet_old_roster, FLEET_OLD_ROSTER)

#define FLEET_HOST(X, R) X(R, origin_kind, TEXT) X(R, host_id, TEXT) X(R, host_name, TEXT)
#define FLEET_RECORD_VERSION(X, R) \
	X(R, identity, TEXT) X(R, source, U8) X(R, origin, TEXT) X(R, run, TIME) X(R, version, COUNT)
#define FLEET_PERIODS(X, R) X(R, period_start_ns, TIMES) X(R, period_end_ns, TIMES) X(R, period_state, U8S) \
	X(R, period_loaded_ns, TIMES) X(R, period_starts, COUNTS) X(R, period_elders, COUNTS) X(R, copies, TEXTS)
#define FLEET_PERIOD_DETAILS(X, R) \
	X(R, period_position, TIMES) X(R, period_version, TIMES) X(R, period_roster, TEXTS) X(R, lost_probes, BLOB)

/* The evidence records that a host has given up. stem is a file name of the build, without its version. */
#define FLEET_LOSS(X, R) X(R, stem, TEXT) X(R, identity, TEXT) X(R, origin, TEXT) X(R, run, I64) X(R, version, U64) \
	X(R, lost_ns, U64) FLEET_HOST(X, R)
DEFINE_ROW(fleet_loss, FLEET_LOSS)

/*
 * What ran. Every evidence record is pushed as one of samples (source 0), because release 0.1.0 looks there for all
 * that ran. time_ns is its version, a run of 0 is written as -1, and roster names the table of runs if that has the
 * rest of the record. For samples, armed has two numbers in ULEB128: the earliest of mark_first_ms, and the distance
 * from there to the earliest of mark_last_ms.
 *
 * Release 0.1.0 also pushes its periods here, with the hash of an old roster. Its probes have a row for each unbroken
 * series of periods, with the start of that as the run. Its other sources have the run 0.
 */
#define FLEET_HITS(X, R) FLEET_RECORD_VERSION(X, R) FLEET_HOST(X, R) X(R, time_ns, TIME) X(R, roster, TEXT) \
	X(R, armed, BLOB) FLEET_PERIODS(X, R) X(R, mark_vaddr, U64S) X(R, mark_kinds, U8S) X(R, mark_first_ms, U64S) \
	X(R, mark_last_ms, U64S) X(R, mark_samples, U64S)
DEFINE_ROW(fleet_hits, FLEET_HITS)

/* An evidence record of probes or instrumentation, except for what ran. lost_probes are encoded marks. */
#define FLEET_RUN(X, R) \
	FLEET_RECORD_VERSION(X, R) FLEET_HOST(X, R) X(R, time_ns, TIME) FLEET_PERIODS(X, R) FLEET_PERIOD_DETAILS(X, R)
DEFINE_ROW(fleet_run, FLEET_RUN)

/* `watch --rearm` has taken back the record's versions up to this one. */
DEFINE_ROW(fleet_withdrawal, FLEET_RECORD_VERSION)

/*
 * The times and tallies are those of the windows in which the partition has counts. There is a chunk for each kind of
 * count, sampling rate and (comm, unit, cgroup), and entry_*[i] are the counts of chunk i by file offset.
 */
#define FLEET_PARTITION(X, R) X(R, identity, TEXT) X(R, event, TEXT) X(R, day, DATE) X(R, origin, TEXT) \
	X(R, version, U64) X(R, host_id, TEXT) X(R, host_name, TEXT) X(R, first_ns, I64) X(R, last_ns, I64) \
	X(R, sampled_ms, U64) X(R, tally_name, TEXTS) X(R, tally_count, U64S) X(R, chunk_kind, U8S) \
	X(R, chunk_frequency_hz, U64S) X(R, chunk_comm, TEXTS) X(R, chunk_unit, TEXTS) X(R, chunk_cgroup, TEXTS) \
	X(R, chunk_total, U64S) X(R, chunk_period, U64S) X(R, entry_from, U64_LISTS) X(R, entry_to, U64_LISTS) \
	X(R, entry_count, U64_LISTS) X(R, entry_mispredicts, U64_LISTS)
DEFINE_ROW(fleet_partition, FLEET_PARTITION)

/* Is written after the row that it names. Only counts have a day, so that their receipts can expire with them. */
#define FLEET_RECEIPT(X, R) X(R, origin, TEXT) X(R, item, TEXT) X(R, version, U64) X(R, day, DATE)
DEFINE_ROW(fleet_receipt, FLEET_RECEIPT)
/* clang-format on */
