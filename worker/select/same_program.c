#include "worker/select/same_program.h"

#include "analysis/coverage/function_match.h"
#include "worker/coverage/evidence.h"

struct kin_names {
	struct survey survey; /* holds the text of `matched` */
	struct matched_names matched;
};

struct kin_names *kin_names_read(struct store *store, int64_t binary_id)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id);
	struct kin_names *names = xcalloc(1, sizeof(*names));

	if (layout)
		survey_from_layout(layout, &names->survey);
	names->matched = matched_names_of(&names->survey);
	return names;
}

void kin_names_free(struct kin_names *names)
{
	if (!names)
		return;
	matched_names_clear(&names->matched);
	survey_clear(&names->survey);
	free(names);
}

bool kin_names_resemble(const struct kin_names *one, const struct kin_names *other)
{
	return function_match_mostly(&one->matched, &other->matched);
}

bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id)
{
	CLEANUP(kin_names_freep) struct kin_names *one = kin_names_read(store, one_id);
	CLEANUP(kin_names_freep) struct kin_names *other = kin_names_read(store, other_id);

	return kin_names_resemble(one, other);
}
