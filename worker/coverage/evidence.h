/* Reads all that is known of whether a binary's functions have run, the samples of the last moments included. */
#pragma once

#include "analysis/binary/layout.h"
#include "analysis/binary/survey/survey.h"
#include "store/evidence/records.h"
#include "worker/query.h"

/*
 * Every stored record of the binary, with its samples brought up to date, in an order that depends only on their
 * content. `layout` and `table`, which may be empty, are the binary's. `host` is a name, an id or NULL.
 */
int evidence_gather(struct store *store, int64_t binary_id, const char *host, const struct layout *layout,
		    const struct block_table *table, struct evidence_list *ret, struct error *err);

/* The function table that is stored for a binary, or NULL if there is none or it is damaged. */
struct layout *evidence_load_layout(struct store *store, int64_t binary_id);

/* May take the marks over. */
typedef void evidence_visitor(void *context, const struct evidence_key *key, struct stored_record *record);

/*
 * Visits each record of samples that is stored out of date, or not at all, as it would be if it were up to date.
 * False if the binary has no function table that can be read.
 */
bool evidence_each_updated(struct store *store, int64_t binary_id, evidence_visitor *visit, void *context);
