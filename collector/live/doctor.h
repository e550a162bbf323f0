/* What this host allows the calling process. It opens only disabled events, so it samples nothing. */
#pragma once

#include "common/base/vec.h"

enum doctor_status {
	DOCTOR_OK,
	DOCTOR_WARNING, /* a feature is missing */
	DOCTOR_ERROR,	/* nothing can be sampled */
};

struct doctor_check {
	const char *id;
	enum doctor_status status;
	char message[1024], remedy[1024]; /* the remedy is empty if all is well */
};

DEFINE_VEC(doctor_checks, struct doctor_check)

/* Where nothing can be sampled, the checks whole-host, kernel and event are left out. */
struct doctor_checks doctor_examine(void);
