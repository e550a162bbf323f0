/* Checks all of a database that somebody else has made, before anything is taken from it. */
#pragma once

#include "store/store.h"

/* Whether a stored layout or survey decodes. Those formats are not this folder's, and only workers read them. */
typedef bool blob_check(void *context, bool is_survey, const void *data, size_t size);

/*
 * Comes first. Refuses a later format than ours. If store_old_format() is true afterwards, the file has the tables of
 * that format and sound pages, so it can be migrated; the copy then goes to store_validate().
 */
int store_validate_format(struct store *foreign, struct error *err);
/*
 * `foreign` is inside a transaction, and `model` is any database of ours, for its schema. The message goes on from
 * the file's name. It takes time in proportion to the file, and the memory of its largest row.
 */
int store_validate(struct store *foreign, struct store *model, blob_check *check, void *context, struct error *err);
/* For the daemon: opens and checks what a worker, which has read foreign files, has saved. `model` may be NULL. */
int store_open_staging(int fd, struct store *model, struct store **ret, struct error *err);
