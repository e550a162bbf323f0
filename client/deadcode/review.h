/* Turns the daemon's answer to `deadcode` into the user's report: what is ignored, what has changed, what is news. */
#pragma once

#include "client/deadcode/ignore.h"

#define DEADCODE_SUPPLY_SYMBOLS                                                                                        \
	"To judge their source, install the debug package or build all of the program with -g, and run `profctl "      \
	"watch` on it again."

struct review {
	struct ignore_list ignore;
	json_t *baseline; /* or NULL */
	bool gated;
	uint64_t fail_over_bytes;
};

void review_clear(struct review *review);

/* Adds the fields that docs/reference/deadcode.md lists as the client's. Ignored functions move to `others`, if it is
 * there. */
void review_report(struct review *review, json_t *report);

static inline bool deadcode_has_evidence(const json_t *binary)
{
	return streq(json_get_text(json_object_get(binary, "evidence"), "status"), "sufficient");
}
