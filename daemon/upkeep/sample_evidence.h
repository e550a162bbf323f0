/* Turns new counts into coverage evidence, which is small and stays when they go. A job's thread only. */
#pragma once

#include "daemon/service.h"

/* Starts no worker if there are none. */
int sample_evidence_update(const struct service *service, int cancel_fd, struct error *err);
