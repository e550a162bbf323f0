#include "daemon/query/kinship.h"

#include "analysis/function_match.h"
#include "daemon/query/evidence.h"

static struct matched_names read_names(struct store *store, int64_t binary_id, struct survey *survey)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id);

	if (layout)
		survey_from_layout(layout, survey);
	return matched_names_of(survey);
}

bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id)
{
	CLEANUP(survey_clear) struct survey one = { 0 }, other = { 0 };
	CLEANUP(matched_names_clear) struct matched_names ours = read_names(store, one_id, &one);
	CLEANUP(matched_names_clear) struct matched_names theirs = read_names(store, other_id, &other);

	return function_match_mostly(&ours, &theirs);
}
