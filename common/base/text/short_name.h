/*
 * Shorter forms of a demangled function name, for people. Each part that is left out becomes "...". Whatever a report
 * shows can be typed back, because the forms depend on nothing but the name. All of it is linear in the name's length.
 */
#pragma once

#include "common/base/vec.h"

#define NAME_GAP "..."

/* Each level keeps one more layer of template arguments. The last but one keeps all, and the last is the name itself.
 */
#define NAME_LEVELS 6

/* What gives way when there is too little room, in this order. */
enum name_trim {
	NAME_UNTRIMMED,
	NAME_WITHOUT_RETURN_TYPE,
	NAME_WITH_GAP_FOR_PARAMETERS,
	NAME_ALONE, /* without parameters, a last gap or the tag of a clone */
	NAME_TRIMS,
};

/* With std::string and the like for what they stand for, and a gap for long template arguments. The caller frees it. */
char *name_shortened(const char *name, unsigned level);
/* The caller frees it. */
char *name_trimmed(const char *name, enum name_trim trim);

/* Every trim of every level, without repeats. */
struct strings name_forms(const char *name);
/* Whether `shown` is that form, or that form with a gap for its start or its end. */
bool name_form_fits(const char *form, const char *shown);
