/* Queries over the stored counts. */
#pragma once

#include "common/model/basis.h"
#include "common/model/profile.h"
#include "store/store.h"

/* What a count weighs if its recording did not give its period. With 0 it weighs 1, as it is stored. */
struct assumed_periods {
	double of_samples, of_branches;
	uint64_t samples; /* how many IP samples that concerns */
};

/* Zero or NULL leaves a field open. Texts are inert and borrowed. */
struct store_filter {
	int64_t event_id, binary_id;
	const struct row_ids *processes, *processes_too; /* a process must be in both */
	int64_t process_id; /* narrows nothing: the one of them whose program is the main one, if PIDs chose them */
	const char *unit, *cgroup, *comm;
	const char *executable;	    /* the path of the process's program */
	const char *host;	    /* the id or the name of an origin's host */
	int64_t since_ns, until_ns; /* a window counts if it overlaps */
	int64_t future_ns;	    /* windows that start after this are left out; evidence is not */
	bool unwanted[COUNT_KINDS]; /* kinds that store_read_profile() leaves empty */
	struct assumed_periods assumed;
};

static inline bool filter_selects_processes(const struct store_filter *filter)
{
	return filter->processes || filter->unit || filter->cgroup || filter->comm || filter->executable;
}

#define BUILD_LABEL_BYTES 65

struct stored_binary {
	int64_t id;
	enum binary_kind kind;
	char *path, *build_id; /* inert; the build-id is "" without one */
	char *identity;
	char build[BUILD_LABEL_BYTES]; /* tells it from the other builds, and --binary takes it; "" if nothing does */
	int64_t added_ns;
	bool identified;	      /* its file was seen, so it has a layout */
	bool executable;	      /* the main program of a selected process */
	uint64_t totals[COUNT_KINDS]; /* under the filter */
	double weights[COUNT_KINDS];
	/* Set by current_builds_rank(). */
	int64_t current_id; /* the current build of its program, or 0 if it is that one */
	bool replaced;	    /* it is not, and it no longer runs */
};

/* JIT code with names, whose addresses are only slots in its table. */
static inline bool stored_binary_is_jit(const struct stored_binary *binary)
{
	return binary->kind == BINARY_ANONYMOUS && binary->identified;
}

struct stored_binaries {
	VEC_FIELDS(struct stored_binary);
	struct assumed_periods assumed; /* in their weights. A filter needs them to read profiles that agree */
};

void stored_binaries_clear(struct stored_binaries *binaries);

/* The binaries that have counts under the filter, by falling weight. Unknown periods are the mean of the known. */
void store_read_binaries(struct store *store, const struct store_filter *filter, struct stored_binaries *ret);
/* Appends one binary, with or without counts; its totals stay 0. */
void store_read_binary(struct store *store, int64_t binary_id, struct stored_binaries *binaries);

/*
 * The path from which a process under the filter last ran a binary, or NULL if that is not known. A process does not
 * say where its libraries were, so theirs is known only if they have just one. The caller frees it.
 */
char *store_read_run_path(struct store *store, const struct store_filter *filter, int64_t binary_id);

/* When a binary last ran in one origin. */
struct last_run {
	int64_t binary_id, origin_id;
	int64_t sampled_ns; /* the end of its last window */
	int64_t started_ns; /* of the last process to start with it */
	bool is_program;    /* of some process, and not only a library */
};

DEFINE_VEC(last_runs, struct last_run)

/* Of the binaries that have counts under the filter, by binary. A date in the future counts as the earliest. */
void store_read_last_runs(struct store *store, const struct store_filter *filter, struct last_runs *runs);

struct stored_event {
	int64_t id;
	const char *name;
	uint64_t samples;
	bool has_branches;
};

DEFINE_ROWS(stored_events, struct stored_event)

/* Under the filter, the most sampled first. */
struct stored_events store_read_events(struct store *store, const struct store_filter *filter);
bool store_has_counts(struct store *store, const struct store_filter *filter);

struct stored_process {
	struct nullable pid, uid, started_ns;
	const char *comm, *cgroup, *unit, *executable, *host;
	const char *container_id, *container, *image, *pod, *namespace;
	uint64_t samples;
};

DEFINE_ROWS(stored_processes, struct stored_process)

/* The most sampled first. */
struct stored_processes store_read_processes(struct store *store, const struct store_filter *filter, uint64_t limit);
/* The processes under the filter that have counts in its binary, or whose program it is. */
struct row_ids store_find_users_of_binary(struct store *store, const struct store_filter *filter);
/* Of the windows in which the filter finds counts. */
struct sampled_period store_read_period(struct store *store, const struct store_filter *filter);

struct program_start {
	const char *host, *path;
	int64_t binary_id, started_ns;
};

DEFINE_ROWS(program_starts, struct program_start)

/* Of the processes that have counts under the filter, by time. */
struct program_starts store_read_program_starts(struct store *store, const struct store_filter *filter);

/* How the ranges under a filter were taken. */
struct range_cover {
	uint64_t in_bursts, throughout; /* ranges */
	double bursts;			/* in the time that has ranges; an estimate after a roll-up */
	double throughout_seconds;
};

struct range_cover store_read_range_cover(struct store *store, const struct store_filter *filter);
/* Counts by file offset. */
void store_read_profile(struct store *store, const struct store_filter *filter, struct profile *ret);
/*
 * For store/stacks/: the chunks of stacks under a filter, whatever its binary, by partition. The columns are the
 * partition, the chunk's id, total and period, whether that period is unknown, and the data.
 */
struct sqlite3_stmt *store_open_stack_chunks(struct store *store, const struct store_filter *filter);
/* Makes a damaged chunk the sticky error. */
void store_refuse_queried_chunk(struct store *store, int64_t id);
/* The paths at which a binary was seen. */
struct strings store_read_paths(struct store *store, int64_t binary_id);
/* Leaves `out` empty if the binary's file was never seen. */
void store_read_layout(struct store *store, int64_t binary_id, struct bytes *out);
/* Where that layout's names came from: an enum name_source. */
int store_layout_names(struct store *store, int64_t binary_id);

/* Over all that is stored. */
struct store_totals {
	uint64_t samples, samples_in[BINARY_KINDS], tallies[TALLIES];
	uint64_t bytes, format, binaries, processes;
	struct nullable since_ns, until_ns;
};

struct store_totals store_read_totals(struct store *store);
/* All events, the most sampled first, without ids. Only each partition's last chunk is asked for branches. */
struct stored_events store_list_events(struct store *store);

struct stored_host {
	const char *id, *name;
	uint64_t samples, binaries, watched;
	struct nullable since_ns, until_ns;
};

DEFINE_ROWS(stored_hosts, struct stored_host)

/* The hosts with counts or evidence, by name. */
struct stored_hosts store_read_hosts(struct store *store);
/* The ids of the hosts with this id or name. It reads no counts. */
struct strings store_match_hosts(struct store *store, const char *host);

/* The build-id and the hash are "" where there is none. */
struct binary_match {
	int64_t id;
	const char *path, *build_id, *identity, *code_hash;
};

DEFINE_ROWS(binary_matches, struct binary_match)

/* The binaries that fit a name best, the last sampled first. */
struct binary_matches store_match_binaries(struct store *store, const char *name);
