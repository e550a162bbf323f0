/*
 * Turns a server's replies (common/fleet/pulled.h) into a database. They are foreign bytes: a reader takes one row, and
 * sets the cursor's `bad` if the row makes no sense.
 */
#pragma once

#include "common/base/text/text.h"
#include "common/fleet/row_binary.h"
#include "common/model/profile.h"
#include "store/schema/evidence_format_1.h"
#include "worker/query.h"

struct pulled_build {
	char *identity;
	int64_t id; /* 0 until the server has described it */
	struct marks ran;
};

/* It waits for its rosters. The cursors point into the replies. */
struct pulled_record {
	struct evidence_key key;
	struct stored_record record;
	bool is_old;
	struct format_1_record old; /* if so; `roster_key` is that of its roster's hash */
	struct cursor rosters;	    /* if not: a hash for each period */
};

/* A row under a hash: an old roster, a site table or a roster. */
struct pulled_part {
	struct cursor bytes;
	int64_t id;
	size_t site_count;
};

/* The counts of one binary, event, rate and kind. */
struct pulled_series {
	int64_t binary_id;
	uint64_t event_key, frequency_hz;
	enum count_kind kind;
	struct counts counts;
};

struct pulled_span {
	int64_t binary_id;
	uint64_t event_key, sampled_ms;
};

struct pulled_event {
	uint64_t key;
	int64_t id, start_ns, end_ns;
	uint64_t sampled_ms, placed_ms;
	json_t *tallies;
};

struct pull {
	struct query *query;
	struct store *store; /* the new database */
	int64_t origin_id;   /* of the sums */

	/* Of the batch being read. */
	VEC(struct pulled_build) builds;
	VEC(struct pulled_record) records;
	struct map old_rosters, sites, rosters; /* struct pulled_part, by the hash of its hash */

	/* Of all batches. */
	VEC(struct pulled_series) series;
	VEC(struct pulled_span) spans;
	VEC(struct pulled_event) events;
};

/* NULL if it is not one of the batch, which makes the row bad. */
static inline struct pulled_build *pull_take_build(struct pull *pull, struct cursor *row)
{
	size_t position = cursor_u16(row);

	row->bad |= !position || position > pull->builds.count;
	return row->bad ? NULL : &pull->builds.items[position - 1];
}

/* The same, as a binary's id. */
static inline int64_t pull_take_binary(struct pull *pull, struct cursor *row)
{
	const struct pulled_build *build = pull_take_build(pull, row);

	row->bad |= !build || !build->id;
	return build ? build->id : 0;
}

/* Inert. The caller frees it. */
static inline char *pull_take_text(struct cursor *row)
{
	CLEANUP(freep) char *raw = row_take_text(row);

	return text_inert(raw);
}

static inline uint64_t pull_take_count(struct cursor *row)
{
	uint64_t count = cursor_u64(row);

	return MIN(count, COUNT_MAX);
}

/* Times before 1970 become 0. */
static inline int64_t pull_take_time(struct cursor *row)
{
	int64_t time_ns = (int64_t)cursor_u64(row);

	return MAX(time_ns, 0);
}

/* pull_evidence.c */
void pull_read_old_record(struct pull *pull, struct cursor *row);
void pull_read_old_roster(struct pull *pull, struct cursor *row);
void pull_read_run(struct pull *pull, struct cursor *row);
void pull_read_sites(struct pull *pull, struct cursor *row);
void pull_read_roster(struct pull *pull, struct cursor *row);
void pull_read_loss(struct pull *pull, struct cursor *row);
void pull_read_mark(struct pull *pull, struct cursor *row);
void pull_read_withdrawal(struct pull *pull, struct cursor *row);
/* At the end of a batch. Leaves no records and no marks. */
void pull_write_evidence(struct pull *pull);

/* pull_counts.c */
void pull_read_count(struct pull *pull, struct cursor *row);
void pull_read_span(struct pull *pull, struct cursor *row);
void pull_read_time(struct pull *pull, struct cursor *row);
void pull_read_tally(struct pull *pull, struct cursor *row);
/* At the very end. Leaves no series, spans or events. */
void pull_write_counts(struct pull *pull);
