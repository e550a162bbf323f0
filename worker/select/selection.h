/* The samples that a request's selector names: one event, some binaries, some processes, a period of time. */
#pragma once

#include "analysis/binary/layout.h"
#include "store/counts/queries/idle_time.h"
#include "worker/select/selector.h"

struct selection {
	struct query *query;
	struct store *store;
	struct store_filter filter;
	/* The selected process's executable first, then by falling weight. Kernel and anonymous code included. */
	struct stored_binaries binaries;
	struct window_uses windows;
	enum idle_rule idle_rule;
	struct basis basis; /* selection_resolve() also puts it into the result */
	double weight;	    /* of the IP samples of all those binaries: what shares are shares of */
	bool needs_ranges;  /* the caller has no use for IP samples in their place */
};

/* Fails, with the next step, on an unknown or ambiguous selector and when there are no samples. */
int selection_resolve(struct query *query, json_t *result, struct selection *ret, struct error *err);
/* The same for a selector that is not the request's own. After either, clear the selection in any case. */
int selection_of(struct query *query, const struct selector *selector, struct selection *selection, struct error *err);
/* Its two halves, for a caller that changes the filter in between. */
int selection_choose(struct query *query, const struct selector *selector, struct selection *selection,
		     struct error *err);
void selection_read(struct selection *selection);
void selection_clear(struct selection *selection);
json_t *json_basis(const struct basis *basis);
/* Each adds a field for each element of the array. */
void json_put_samples_in(json_t *object, const uint64_t samples[BINARY_KINDS]);
void json_put_tallies(json_t *object, const uint64_t tallies[TALLIES]);
/* Says so if some weights rest on an assumed period. selection_resolve() calls it. */
void selection_warn_of_periods(struct query *query, const struct selection *selection);

/* Each is negative if it is unknown: the event is no measure of time, or the recording has no rate or no length. */
struct cpu_use {
	double seconds, cores;
};

/* What IP samples or stacks of that weight stand for. */
struct cpu_use selection_cpu(const struct selection *selection, double weight);
/* Adds `cpu_seconds` and `cores`, which are null if unknown. */
void json_put_cpu(json_t *object, struct cpu_use use);

/* One binary of a selection, in memory. */
struct loaded {
	const struct stored_binary *binary;
	struct layout *layout;	/* empty if its file was never seen */
	struct profile profile; /* by link-time address */
	struct elf_file *file;	/* NULL unless the caller opens it */
};

/*
 * Branch records from too few bursts are left out, so every report that prefers them falls back on IP samples by the
 * same rule. `loaded` must be cleared in any case.
 */
int selection_load(const struct selection *selection, const struct stored_binary *binary, struct loaded *loaded,
		   struct error *err);
/* The same without the profile. */
int selection_load_layout(const struct selection *selection, const struct stored_binary *binary, struct loaded *loaded,
			  struct error *err);
void loaded_clear(struct loaded *loaded);

/* A new object with the fields that open every per-binary report: path, build_id, kind, samples, share, CPU. */
json_t *selection_describe(const struct selection *selection, const struct stored_binary *binary);
/* Whether the share of so many IP samples of that weight is over 1% away from their share of the samples. */
bool selection_period_differs(const struct selection *selection, double weight, uint64_t samples);
