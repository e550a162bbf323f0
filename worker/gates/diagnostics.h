/* Findings as editors and code review take them: `file:line:` text, and SARIF 2.1.0. */
#pragma once

#include "analysis/coverage/deadcode/review.h"

enum rule {
	RULE_DEAD_FUNCTION,
	RULE_DEAD_REGION,
	RULE_REMOVED_RAN,
	RULE_REMOVED_UNKNOWN,
	RULE_OTHER_SOURCE,
	RULES,
};

struct diagnostic {
	enum rule rule;
	char *file;		  /* raw */
	uint32_t line, last_line; /* 0 if it is about the whole file */
	char *subject;		  /* tells it from the others of its file, whatever its line */
	char *message;
	bool is_weak;
};

struct diagnostics {
	VEC(struct diagnostic) list; /* owns their texts */
	struct strings problems;     /* why the list is not the whole truth */
	struct strings caveats;
	size_t unplaced; /* dead functions that were left out for want of a source line */
};

void diagnostics_clear(struct diagnostics *diagnostics);
/* The listed functions and regions of all programs. */
struct diagnostics diagnostics_of(const struct review *review);

static inline bool diagnostics_have_format(const char *format)
{
	return streq(format, "gnu") || streq(format, "sarif");
}

/* Sorts them, and writes what several programs share once. */
void diagnostics_write(FILE *out, const char *format, struct diagnostics *diagnostics);
