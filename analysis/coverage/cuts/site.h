/* A place in the source that names dead code. */
#pragma once

#include "analysis/coverage/verdict.h"

/* Of a site, and of a cut. If a cut's sites differ, the highest counts. */
enum cut_kind {
	CUT_UNREFERENCED,
	CUT_EXPORT,
	CUT_CALL,
	CUT_VTABLE,
	CUT_TABLE,
	CUT_KINDS,
};

/* What a report makes of a function. */
enum cut_role {
	ROLE_STAYS,  /* its references to dead code are sites */
	ROLE_DEAD,   /* listed */
	ROLE_SHIELD, /* it stays, and what it names is in no cut */
};

/* Texts are offsets into the survey's strings, and names are as linked. */
struct cut_site {
	uint32_t holder, target, file, line;
	enum cut_kind kind;
};

DEFINE_VEC(cut_sites, struct cut_site)
