/* What is counted without an address: the samples and records that did not become counts, and why. */
#pragma once

enum tally {
	TALLY_LOST,	 /* samples the kernel could not deliver */
	TALLY_DROPPED,	 /* samples we had no room for */
	TALLY_THROTTLED, /* times the kernel paused sampling */
	TALLY_FILTERED,	 /* samples that the config says not to keep; no loss */
	TALLY_IDLE,	 /* samples of a CPU that had nothing to run; no loss */
	TALLY_BURSTS,	 /* bursts of branch records; a window with none had its records throughout */
	TALLY_CUT_OFF,	 /* processes that were named to be sampled, and still ran when sampling ended */
	/* Parts of branch stacks that describe nothing that ran. */
	TALLY_EMPTY_BRANCHES,
	TALLY_WRONG_PATH_BRANCHES,
	TALLY_DOUBLED_BRANCHES,
	TALLY_REVERSED_RANGES,
	TALLY_HUGE_RANGES,
	TALLY_SPLIT_RANGES,	/* the ends lie in two binaries */
	TALLY_DROPPED_BRANCHES, /* real ranges, branches and stack ends that we had no room for */
	TALLIES,
};

/* As stored, and as JSON fields. */
static inline const char *tally_name(enum tally tally)
{
	static const char *const names[TALLIES] = {
		[TALLY_LOST] = "lost",
		[TALLY_DROPPED] = "dropped",
		[TALLY_THROTTLED] = "throttled",
		[TALLY_FILTERED] = "filtered",
		[TALLY_IDLE] = "idle",
		[TALLY_BURSTS] = "bursts",
		[TALLY_CUT_OFF] = "cut_off",
		[TALLY_EMPTY_BRANCHES] = "empty_branches",
		[TALLY_WRONG_PATH_BRANCHES] = "wrong_path_branches",
		[TALLY_DOUBLED_BRANCHES] = "doubled_branches",
		[TALLY_REVERSED_RANGES] = "reversed_ranges",
		[TALLY_HUGE_RANGES] = "huge_ranges",
		[TALLY_SPLIT_RANGES] = "split_ranges",
		[TALLY_DROPPED_BRANCHES] = "dropped_branches",
	};

	return names[tally];
}
