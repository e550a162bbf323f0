/*
 * The tables that `profctl push` fills and `profctl fleet` reads; docs/reference/clickhouse.md describes them.
 * A row is one unit of merging, and the highest version of a key replaces the others, so a repeated insert changes
 * nothing. The server replaces rows when it finds the time: read with FINAL. Texts are inert.
 */
#pragma once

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
#define TABLE_RUNS "profd2_runs" /* is created last, so the others exist if it does */

/* A CREATE TABLE IF NOT EXISTS for each, then NULL. RowBinary inserts follow the order of the columns. */
extern const char *const fleet_tables[];
