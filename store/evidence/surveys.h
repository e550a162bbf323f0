/* The one stored survey of each binary: the best that was offered, by common/model/survey_rank.h. */
#pragma once

#include "common/base/vec.h"
#include "store/store.h"

/*
 * Keeps it unless the stored one is better. Anyone can forge debug information, so owners come first: root's replaces
 * any other user's, and an ordinary user's replaces only their own. False if another user's is in the way.
 */
bool store_offer_survey(struct store *store, int64_t binary_id, int64_t owner_uid, const struct bytes *data);
/* `out` stays empty if there is none. */
void store_read_survey(struct store *store, int64_t binary_id, struct bytes *out);
/* Whether the binary has a survey, and that was made without DWARF. */
bool store_survey_lacks_dwarf(struct store *store, const char *identity);
/* If it has, a survey must have blocks too to take its place. */
bool store_survey_has_blocks(struct store *store, const char *identity);
