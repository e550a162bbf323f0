/*
 * Writes a database of a server's sums. Each host keeps its records, without their marks; one origin of the kind 'sum'
 * has the marks of all hosts and all the counts. Texts are inert.
 */
#pragma once

#include "common/model/profile.h"
#include "store/counts/spans.h"
#include "store/store.h"

/* The origin of the sums, with the one process that has their counts. */
int64_t store_begin_sum(struct store *store);
/* Whether the database holds sums and nothing that was added to it since. */
bool store_is_only_summed(struct store *store);
struct store_contents store_describe_sum(struct store *store);

/* 0 if there is none. */
int64_t store_find_origin(struct store *store, const char *uuid);
int64_t store_add_origin(struct store *store, const char *uuid, const char *kind, const char *host_id,
			 const char *host_name);

/* All the counts of one event at one rate, whatever their binary. */
struct summed_window {
	int64_t origin_id, event_id, start_ns, end_ns;
	uint64_t frequency_hz;
};

/* `counts` have weights, and are put in another order. `spans` are the time in which the binary had counts. */
void store_add_summed_counts(struct store *store, const struct summed_window *window, int64_t binary_id,
			     enum count_kind kind, struct counts *counts, const struct spans *spans);
void store_add_summed_tally(struct store *store, const struct summed_window *window, const char *name, uint64_t count);
