/* One recording may be imported in several forms: see common/model/traits.h. The most detailed one is kept. */
#pragma once

#include "store/merge/imports.h"

enum known_form {
	FORM_NEW,
	FORM_BETTER, /* the store has the recording in a less detailed form */
	FORM_KNOWN,
};

/* For FORM_KNOWN, *ret_uuid is that of the stored form, which the caller frees. */
enum known_form store_find_form(struct store *store, const char *uuid, char **ret_uuid);
/* Whether the UUID of any import is the hash of its counts, and not its traits. */
bool store_has_fingerprints(struct store *store);
/* The UUID of an import of format 1 that has this many samples over the same length of time, or NULL. */
char *store_find_format_1_import(struct store *store, uint64_t samples, uint64_t duration_ns);
/* Deletes the counts of every import that the store also has in a better form. Its evidence stays. */
void store_drop_lesser_forms(struct store *store);
