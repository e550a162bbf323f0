/* Each adds to `report` the fields that docs/reference/json.md lists. */
#pragma once

#include "analysis/annotate/drift.h"
#include "common/base/wire/json.h"

int annotate_function(const struct annotated_binary *binary, const struct function *function, json_t *report,
		      struct error *err);
int drift_report(const struct annotated_binary *binary, const struct drift_request *request, json_t *report,
		 struct error *err);
