/*
 * What `profctl fleet pull` hands to the worker: the server's replies, unread, one after another. Each is a byte from
 * this enum, its size in 8 bytes, the number of its rows in ULEB128, and RowBinary rows with the columns given here.
 * Builds come in batches, each with the replies from PULLED_BUILDS to PULLED_SPANS in this order, and `build` is a
 * UInt16 position in its batch, from 1. An event's key is a UInt64. client/fleet/pull_sql.c asks the questions, and
 * worker/fleet/pull.c reads the answers.
 */
#pragma once

enum pulled_reply {
	PULLED_BUILDS,	 /* identity, its number of rows */
	PULLED_BINARIES, /* build, kind, build_id, code_hash, path, names, owner_uid, layout */
	PULLED_PATHS,	 /* build, path */
	PULLED_SURVEYS,	 /* build, owner_uid, survey */

	/*
	 * When hosts watched is read before what ran, so a push in between can only make more code look alive. The
	 * exception is a withdrawal, which hides marks. So the withdrawals are read after them.
	 * A `head` is build, source, origin, origin_kind, host_id, host_name, time_ns, version, period_* and copies.
	 */
	/* Samples, and the watches of the first release: head, roster, armed, run, earliest first_ms and last_ms */
	PULLED_OLD_RECORDS,
	PULLED_OLD_ROSTERS, /* hash, marks */
	PULLED_RUNS,	    /* head, run, period_position, period_version, period_roster, lost_probes */
	PULLED_SITES,	    /* hash, sites */
	PULLED_ROSTERS,	    /* hash, sites_hash, armed, refused */
	PULLED_LOSSES,	    /* stem, identity, origin, origin_kind, host_id, host_name, lost_ns */
	PULLED_MARKS,	    /* build, vaddr, kinds, first_ms, last_ms, samples */
	PULLED_WITHDRAWALS, /* build, source, origin, run, version */

	/* build, event key, frequency_hz, kind, from, to, count, mispredicts, Float64 weight; by the first four */
	PULLED_COUNTS,
	PULLED_SPANS, /* build, event key, event, first_ns, last_ns, sampled_ms */

	/* Once, at the end, over all batches. */
	PULLED_TIMES,	/* event key, sampled_ms */
	PULLED_TALLIES, /* event key, name, count */
	PULLED_REPLIES,
};

#define PULLED_MAX_BYTES (2 * GIB)
