#include "client/render/coverage/watches.h"

#include "client/render/labels.h"

char *watch_summary(const json_t *watch)
{
	const char *age = json_get_bool(watch, "replaced") ? "(replaced, but still loaded) " : "";

	if (!streq(json_get_text(watch, "state"), "armed"))
		return xasprintf("%snot armed: %s%s%s", age, json_get_text(watch, "problem"),
				 *json_get_text(watch, "retry") ? "; next try at " : "", json_get_text(watch, "retry"));
	return xasprintf("%sfunctions: %s armed, %s known to have run, %s unwatchable; processes: %s", age,
			 count_label(watch, "armed").text, count_label(watch, "known").text,
			 count_label(watch, "unwatchable").text, count_label(watch, "processes").text);
}
