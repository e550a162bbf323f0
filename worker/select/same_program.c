#include "worker/select/same_program.h"

#include "analysis/binary/survey/stages.h"
#include "analysis/coverage/function_match.h"
#include "worker/coverage/evidence.h"

struct name_set {
	struct survey survey; /* holds the text of `matched` */
	struct matched_names matched;
};

struct name_set *name_set_read(struct store *store, int64_t binary_id)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id);
	struct name_set *names = xcalloc(1, sizeof(*names));

	if (layout)
		survey_from_layout(layout, &names->survey);
	names->matched = matched_names_of(&names->survey);
	return names;
}

void name_set_free(struct name_set *names)
{
	if (!names)
		return;
	matched_names_clear(&names->matched);
	survey_clear(&names->survey);
	free(names);
}

bool name_set_resemble(const struct name_set *one, const struct name_set *other)
{
	return function_match_mostly(&one->matched, &other->matched);
}

bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id)
{
	CLEANUP(name_set_freep) struct name_set *one = name_set_read(store, one_id);
	CLEANUP(name_set_freep) struct name_set *other = name_set_read(store, other_id);

	return name_set_resemble(one, other);
}
