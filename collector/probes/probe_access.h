/* Whether this process can set probes, and if not, why. It tries, and sets none. */
#pragma once

#include "collector/probes/tracefs/layout.h"

/* Static text. */
struct probe_obstacle {
	const char *cause, *remedy;
};

/* What is known about a process that was refused. */
struct probe_standing {
	bool capable, filtered, locked_down;
};

/* 0, or -errno and the obstacle. */
int probe_access_try(struct probe_obstacle *ret);
/* NULL unless a try has chosen tracefs. */
const struct uprobe_layout *probe_access_layout(void);
struct probe_obstacle probe_access_explain(int code, struct probe_standing standing);
