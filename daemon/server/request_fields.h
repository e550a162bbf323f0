/* Checks the names and types in a client's JSON object, so that no slip in one is passed over. */
#pragma once

#include "common/base/error.h"
#include "common/base/wire/json.h"

/* A table ends with a NULL name. */
struct request_field {
	const char *name;
	json_type type; /* JSON_TRUE stands for false too */
};

/* `object` may be NULL. `owner` names it in the message. Fails with -EUSAGE. */
int request_fields_check(const json_t *object, const struct request_field *fields, const char *owner,
			 struct error *err);
