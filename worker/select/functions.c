#include "worker/select/functions.h"

#include "analysis/heat/heatmap.h"
#include "common/base/text/short_name.h"

struct function_list functions_named(const struct selection *selection, const struct loaded *loaded, const char *name)
{
	const struct counts *counts = &loaded->profile.kinds[selection->basis.samples ? COUNT_IP : COUNT_RANGE];
	struct function_list found = function_search(loaded->layout, name);
	const struct function *hottest = NULL;
	double most = 0;

	if (found.count < 2 || !strstr(name, NAME_GAP))
		return found;
	vec_each(function, &found) {
		const struct counts own = counts_in_function(counts, *function);

		if (counts_weight(&own) > most) {
			most = counts_weight(&own);
			hottest = *function;
		}
	}
	if (hottest) {
		CLEANUP(freep) char *label = layout_function_label(loaded->layout, hottest);

		query_warn(selection->query,
			   "that name fits %zu functions, and this is the hottest: %.1000s; choose another by its full "
			   "name, which --json gives",
			   found.count, label);
		found.items[0] = hottest;
		found.count = 1;
	}
	return found;
}
