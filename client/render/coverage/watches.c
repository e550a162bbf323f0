#include "client/render/coverage/watches.h"

#include "client/render/labels.h"

static char *counts_of(const char *what, const json_t *counts)
{
	return xasprintf("%s: %s armed, %s known to have run, %s unwatchable; ", what,
			 count_label(counts, "armed").text, count_label(counts, "known").text,
			 count_label(counts, "unwatchable").text);
}

char *watch_summary(const json_t *watch)
{
	const char *age = json_get_bool(watch, "replaced") ? "(replaced, but still loaded) " : "";

	if (!streq(json_get_text(watch, "state"), "armed"))
		return xasprintf("%snot armed: %s%s%s", age, json_get_text(watch, "problem"),
				 *json_get_text(watch, "retry") ? "; next try at " : "", json_get_text(watch, "retry"));

	const json_t *blocks = json_object_get(watch, "blocks");
	CLEANUP(freep) char *of_functions = counts_of("functions", watch);
	CLEANUP(freep) char *of_blocks = blocks ? counts_of("blocks", blocks) : NULL;
	return xasprintf("%s%s%sprocesses: %s", age, of_functions, of_blocks ?: "",
			 count_label(watch, "processes").text);
}
