/* Queries over the stored counts. */
#pragma once

#include "common/base/wire/json.h"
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
	const char *processes, *processes_too; /* JSON arrays of row ids; a process must be in both */
	int64_t process_id; /* narrows nothing: the one of them whose program is the main one, if PIDs chose them */
	const char *unit, *cgroup, *comm;
	const char *executable;	    /* the path of the process's program */
	const char *host;	    /* the id or the name of an origin's host */
	int64_t since_ns, until_ns; /* a window counts if it overlaps */
	int64_t future_ns;	    /* windows that start after this are left out; evidence is not */
	bool unwanted[COUNT_KINDS]; /* kinds that store_read_profile() leaves empty */
	struct assumed_periods assumed;
};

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
/* [{id, name, samples, branches}] under the filter, the most sampled first. */
json_t *store_read_events(struct store *store, const struct store_filter *filter);
bool store_has_counts(struct store *store, const struct store_filter *filter);
/* [{pid, comm, uid, cgroup, unit, executable, started, host, samples}], the most sampled first. */
json_t *store_read_processes(struct store *store, const struct store_filter *filter, uint64_t limit);
/* Adds since, until, seconds, frequency_hz and the tallies of the windows in which the filter finds counts. */
void store_read_period(struct store *store, const struct store_filter *filter, json_t *basis);
/* How the ranges under a filter were taken. */
struct range_cover {
	uint64_t in_bursts, throughout; /* ranges */
	double bursts;			/* in the time that has ranges; an estimate after a roll-up */
	double throughout_seconds;
};

struct range_cover store_read_range_cover(struct store *store, const struct store_filter *filter);
/* Counts by file offset. */
void store_read_profile(struct store *store, const struct store_filter *filter, struct profile *ret);
/* The paths at which a binary was seen, as an array of strings. */
json_t *store_read_paths(struct store *store, int64_t binary_id);
/* Leaves `out` empty if the binary's file was never seen. */
void store_read_layout(struct store *store, int64_t binary_id, struct bytes *out);
/* Where that layout's names came from: an enum name_source. */
int store_layout_names(struct store *store, int64_t binary_id);
/* Adds samples, the tallies, `accounting` and `database`, over all that is stored. */
void store_read_totals(struct store *store, json_t *status);

/* [{host_id, host_name, samples, binaries, watched, since, until}] of the hosts with counts or evidence, by name. */
json_t *store_read_hosts(struct store *store);
/* [{host_id, host_name}] of the hosts with this id or name. It reads no counts. */
json_t *store_match_hosts(struct store *store, const char *host);

/* [{id, path, build_id, identity, code_hash, added_ns}] of the binaries that fit a name best, the last sampled first.
 */
json_t *store_match_binaries(struct store *store, const char *name);
