/* The JSON of `status` and `doctor` about the daemon itself and its host. */
#pragma once

#include "daemon/server/service.h"

/* For the service's `plan`. Call it before the collector starts. */
json_t *status_describe_plan(const struct sampling_config *config, const struct pmu_plan *plan);
/* A new string, or null. */
json_t *status_describe_target(const struct collector_status *status);
/* Adds the fields that also are the result of `boost`. */
void status_put_rate(json_t *object, const struct rate_report *rate);
json_t *status_describe(const struct service *service);
/* The result of `doctor`, which needs no database. */
json_t *status_doctor(void);
