/* What `status` says about the daemon itself. */
#pragma once

#include "daemon/server/service.h"

json_t *status_describe(const struct service *service);
