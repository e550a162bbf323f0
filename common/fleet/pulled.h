/*
 * What `profctl fleet pull` hands to the worker: the server's replies, unread, one after another. Each is a byte from
 * this enum, its size in 8 bytes, the number of its rows in ULEB128, and the rows. Builds come in batches, each with
 * the replies from PULLED_BUILDS to PULLED_SPANS in this order, and `build` is a position in the batch, from 1.
 *
 * client/fleet/pull_sql.c has the statements, whose results are selected by the names of these columns.
 * worker/fleet/pull.c reads the replies.
 */
#pragma once

#include "common/fleet/tables.h"

enum pulled_reply {
	PULLED_BUILDS,
	PULLED_BINARIES,
	PULLED_PATHS,
	PULLED_SURVEYS,

	/*
	 * When hosts watched is read before what ran, so a push in between can only make more code look alive. The
	 * exception is a withdrawal, which hides marks, so the withdrawals are read after the marks.
	 */
	PULLED_OLD_RECORDS, /* of samples, and of the watches of release 0.1.0 */
	PULLED_OLD_ROSTERS, /* this, PULLED_SITES and PULLED_ROSTERS have the rows of their tables */
	PULLED_RUNS,
	PULLED_SITES,
	PULLED_ROSTERS,
	PULLED_LOSSES,
	PULLED_MARKS,
	PULLED_WITHDRAWALS,

	PULLED_COUNTS, /* sorted by build, event, rate and kind */
	PULLED_SPANS,

	/* Once, at the end, over all batches. */
	PULLED_TIMES,
	PULLED_TALLIES,
	PULLED_REPLIES,
};

#define PULLED_MAX_BYTES (2 * GIB)

/* clang-format off */
/* The identity is a blob because profctl quotes it back to the server unchanged. */
#define PULLED_BUILD(X, R) X(R, identity, BLOB) X(R, row_count, U64)
DEFINE_ROW(pulled_build, PULLED_BUILD)

#define PULLED_BINARY(X, R) X(R, build, U16) X(R, kind, TEXT) X(R, build_id, TEXT) X(R, code_hash, TEXT) \
	X(R, path, TEXT) X(R, names, U8) X(R, owner_uid, I64) X(R, layout, BLOB)
DEFINE_ROW(pulled_binary, PULLED_BINARY)

#define PULLED_PATH(X, R) X(R, build, U16) X(R, path, TEXT)
DEFINE_ROW(pulled_path, PULLED_PATH)

#define PULLED_SURVEY(X, R) X(R, build, U16) X(R, owner_uid, I64) X(R, survey, BLOB)
DEFINE_ROW(pulled_survey, PULLED_SURVEY)

/* The columns that both kinds of evidence record have. */
#define PULLED_HEAD(X, R) X(R, build, U16) X(R, source, U8) X(R, origin, TEXT) FLEET_HOST(X, R) X(R, time_ns, TIME) \
	X(R, version, COUNT) FLEET_PERIODS(X, R)

/* first_ms and by_ms are the earliest of the marks' first and last times, for samples that lack them in `armed`. */
#define PULLED_OLD_RECORD(X, R) PULLED_HEAD(X, R) \
	X(R, roster, TEXT) X(R, armed, BLOB) X(R, sample_run, TIME) X(R, first_ms, U64) X(R, by_ms, U64)
DEFINE_ROW(pulled_old_record, PULLED_OLD_RECORD)

#define PULLED_RUN(X, R) PULLED_HEAD(X, R) X(R, run, TIME) FLEET_PERIOD_DETAILS(X, R)
DEFINE_ROW(pulled_run, PULLED_RUN)

#define PULLED_LOSS(X, R) X(R, stem, TEXT) X(R, identity, TEXT) X(R, origin, TEXT) FLEET_HOST(X, R) X(R, lost_ns, TIME)
DEFINE_ROW(pulled_loss, PULLED_LOSS)

#define PULLED_MARK(X, R) \
	X(R, build, U16) X(R, vaddr, U64) X(R, kinds, U8) X(R, first_ms, U64) X(R, last_ms, U64) X(R, samples, COUNT)
DEFINE_ROW(pulled_mark, PULLED_MARK)

#define PULLED_WITHDRAWAL(X, R) X(R, build, U16) X(R, source, U8) X(R, origin, TEXT) X(R, run, TIME) X(R, version, COUNT)
DEFINE_ROW(pulled_withdrawal, PULLED_WITHDRAWAL)

#define PULLED_COUNT(X, R) X(R, build, U16) X(R, event_key, U64) X(R, frequency_hz, U32) X(R, kind, U8) \
	X(R, from_offset, U64) X(R, to_offset, U64) X(R, total, COUNT) X(R, mispredicts, COUNT) X(R, weight, F64)
DEFINE_ROW(pulled_count, PULLED_COUNT)

#define PULLED_SPAN(X, R) X(R, build, U16) X(R, event_key, U64) X(R, event, TEXT) X(R, start_ns, TIME) \
	X(R, end_ns, TIME) X(R, total_ms, COUNT)
DEFINE_ROW(pulled_span, PULLED_SPAN)

#define PULLED_TIME(X, R) X(R, event_key, U64) X(R, total_ms, COUNT)
DEFINE_ROW(pulled_time, PULLED_TIME)

#define PULLED_TALLY(X, R) X(R, event_key, U64) X(R, name, TEXT) X(R, total, COUNT)
DEFINE_ROW(pulled_tally, PULLED_TALLY)
/* clang-format on */
