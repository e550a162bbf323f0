/* Whether the verdicts on a binary rest on enough to report dead code, or that there is none. */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"

enum sufficiency_status {
	STATUS_SUFFICIENT,
	STATUS_NOT_WATCHED,
	STATUS_NO_START,
	STATUS_BLIND,
	STATUS_TOO_SHORT,
	STATUS_INCOMPLETE,
	STATUS_NO_DEBUG_INFO,
};

struct sufficiency {
	enum sufficiency_status status;
	int64_t remaining_ns;
	char *message; /* the cause and the remedy, which the caller frees; NULL if the evidence suffices */
};

/* `uses` is by verdict. */
struct sufficiency sufficiency_of(const struct coverage *coverage, const struct source_use *uses,
				  int64_t min_watched_ns);
/* "not-watched" */
const char *sufficiency_name(enum sufficiency_status status);
