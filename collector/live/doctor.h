/* What this host allows the calling process. It opens only disabled events, so it samples nothing. */
#pragma once

#include "common/base/wire/json.h"

/*
 * An array of { id, status, message, remedy }. The status is "error" if nothing can be sampled, "warning" if a feature
 * is missing, else "ok" and then there is no remedy. The ids, in order: own-processes, whole-host, kernel, event,
 * kallsyms, other-users, deleted-binaries, locked-memory, descriptors, cgroup. Where nothing can be sampled,
 * whole-host, kernel and event are left out.
 */
json_t *doctor_examine(void);
