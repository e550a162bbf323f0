/*
 * Adds one database to another. That is all of a merge, and a snapshot is a merge of some part into an empty one.
 * The result does not depend on the order, and a second time changes nothing. Both are inside a transaction, and a
 * failure of either is the failure of the target.
 */
#pragma once

#include "store/counts/read.h"
#include "store/evidence/records.h"
#include "store/merge/absorb.h"

struct merge;

/*
 * Takes the partitions under the filter's host, event and UTC days, and all evidence of the programs that were sampled
 * or watched in those days. `binaries` may be NULL; otherwise only those, and all that share a file name with one.
 */
struct merge *store_merge(struct store *store, struct store *from, const struct store_filter *filter,
			  const struct row_ids *binaries, struct absorbed *sum);
/* Whether the source's binary was taken. */
bool merge_has_binary(const struct merge *merge, int64_t their_id);
/* Takes a record of samples that is newer than the one stored in the source. `context` is the merge. */
void merge_update_record(void *context, const struct evidence_key *their_key, struct stored_record *record);
void merge_free(struct merge *merge);

/* All of `from`, in one call. Then removes what the replaced partitions have left behind. */
void store_merge_all(struct store *store, struct store *from, struct absorbed *sum);
struct store_contents store_count_contents(struct store *store);
/* Warnings about the host ids that have the most names. */
struct strings store_warn_of_shared_ids(struct store *store);
