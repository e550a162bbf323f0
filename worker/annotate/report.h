/* Each adds to `report` the fields that docs/reference/json.md lists. */
#pragma once

#include "analysis/annotate/drift.h"
#include "worker/coverage/code_states.h"

int annotate_function(const struct annotated_binary *binary, const struct function *function,
		      const struct code_states *states, json_t *report, struct error *err);
int drift_report(const struct annotated_binary *binary, const struct drift_request *request, json_t *report,
		 struct error *err);
