/* What is counted without an address: the samples and records that did not become counts, and why. */
#pragma once

enum tally {
	TALLY_LOST,	 /* samples the kernel could not deliver */
	TALLY_DROPPED,	 /* samples we had no room for */
	TALLY_THROTTLED, /* times the kernel paused sampling */
	TALLIES,
};

/* As stored, and as JSON fields. */
static inline const char *tally_name(enum tally tally)
{
	static const char *const names[TALLIES] = {
		[TALLY_LOST] = "lost",
		[TALLY_DROPPED] = "dropped",
		[TALLY_THROTTLED] = "throttled",
	};

	return names[tally];
}
