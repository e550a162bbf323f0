/* What systemd offers a service: a socket that is open already, notifications and a watchdog. Main thread only. */
#pragma once

#include "common/base/base.h"

/* Reads the environment and clears it, so that no worker inherits it. Call it before anything is opened. */
void supervisor_init(void);
/* The listening socket that we were started with, once; or -1. */
int supervisor_take_socket(void);
/* How often to send "WATCHDOG=1", or 0. */
int64_t supervisor_ping_interval_ns(void);
/* Lines as in sd_notify(3). Does nothing without a supervisor, and never waits. */
PRINTF(1, 2) void supervisor_notify(const char *format, ...);
