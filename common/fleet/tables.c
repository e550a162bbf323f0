#include "common/fleet/tables.h"

/* The server reads whole granules, of 8,192 rows unless told otherwise, and one of our rows can be megabytes. */
#define GRANULE(rows) " SETTINGS index_granularity = " #rows

#define BY_IDENTITY "ReplacingMergeTree(version) ORDER BY identity" GRANULE(1)
#define BY_HASH "ReplacingMergeTree() ORDER BY hash" GRANULE(1)
#define BY_RECORD "ReplacingMergeTree(version) ORDER BY (identity, source, origin, run)"
#define BY_MONTH "ReplacingMergeTree(version) PARTITION BY toYYYYMM(day)"

const struct fleet_table fleet_tables[FLEET_TABLES] = {
	[FLEET_BINARIES] = { TABLE_BINARIES, "binaries", fleet_binary_columns, BY_IDENTITY },
	[FLEET_PATHS] = { TABLE_PATHS, "paths", fleet_path_columns, "ReplacingMergeTree() ORDER BY (identity, path)" },
	[FLEET_SURVEYS] = { TABLE_SURVEYS, "surveys", fleet_survey_columns, BY_IDENTITY },
	[FLEET_SITES] = { TABLE_SITES, "sites", fleet_site_table_columns, BY_HASH },
	[FLEET_ROSTERS] = { TABLE_ROSTERS, "rosters", fleet_roster_columns, BY_HASH },
	[FLEET_LOSSES] = { TABLE_LOSSES, "losses", fleet_loss_columns,
			   "ReplacingMergeTree(lost_ns) ORDER BY (stem, identity, origin, run)" },
	[FLEET_EVIDENCE] = { TABLE_EVIDENCE, "evidence", fleet_hits_columns, BY_RECORD GRANULE(32) },
	[FLEET_RUNS] = { TABLE_RUNS, "runs", fleet_run_columns, BY_RECORD },
	[FLEET_WITHDRAWALS] = { TABLE_WITHDRAWALS, "withdrawals", fleet_withdrawal_columns, BY_RECORD },
	[FLEET_COUNTS] = { TABLE_COUNTS, "counts", fleet_partition_columns,
			   BY_MONTH " ORDER BY (identity, event, day, origin)" GRANULE(32) },
	[FLEET_SENT] = { TABLE_SENT, NULL, fleet_receipt_columns, BY_MONTH " ORDER BY (origin, item)" GRANULE(256) },
	[FLEET_OLD_ROSTERS] = { TABLE_OLD_ROSTERS, NULL, fleet_old_roster_columns, BY_HASH },
};
