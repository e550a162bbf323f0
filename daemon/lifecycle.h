/* Starts the parts of profd in order, runs the event loop, and stops them again. */
#pragma once

#include "daemon/server/service.h"

/* Until SIGTERM or SIGINT, or until the one client of `client_fd` leaves. Ends with a last flush. */
int service_run(const struct config *config, enum service_role role, int client_fd, struct error *err);
