#include "client/render/watches.h"

#include "common/units.h"

char *watch_summary(const json_t *watch)
{
	const char *age = json_get_bool(watch, "replaced") ? "(replaced, but still loaded) " : "";

	if (!streq(json_get_text(watch, "state"), "armed"))
		return xasprintf("%snot armed: %s%s%s", age, json_get_text(watch, "problem"),
				 *json_get_text(watch, "retry") ? "; next try at " : "", json_get_text(watch, "retry"));
	return xasprintf("%sfunctions: %s armed, %s known to have run, %s unwatchable; processes: %s", age,
			 format_count(json_get_count(watch, "armed")).text,
			 format_count(json_get_count(watch, "known")).text,
			 format_count(json_get_count(watch, "unwatchable")).text,
			 format_count(json_get_count(watch, "processes")).text);
}
