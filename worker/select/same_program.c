#include "worker/select/same_program.h"

#include "analysis/binary/survey/stages.h"
#include "worker/coverage/evidence.h"

struct name_set name_set_read(struct store *store, int64_t binary_id)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id);
	struct name_set names = { 0 };

	if (layout)
		survey_from_layout(layout, &names.survey);
	names.matched = matched_names_of(&names.survey);
	return names;
}

void name_set_clear(struct name_set *names)
{
	matched_names_clear(&names->matched);
	survey_clear(&names->survey);
}

bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id)
{
	CLEANUP(name_set_clear)
	struct name_set one = name_set_read(store, one_id);
	CLEANUP(name_set_clear) struct name_set other = name_set_read(store, other_id);

	return function_match_mostly(&one.matched, &other.matched);
}
