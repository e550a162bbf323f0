/* The HTML page: asks for each of its parts, and writes it to --output. With --json, writes its data instead. */
#pragma once

#include "client/command.h"

/* Only the parts about heat. The options that choose a zoom are refused, since the page zooms by itself. */
int page_write_heat(const struct invocation *invocation, struct error *err);
/* All parts. One that cannot be had holds the reason, but a bad selector or a missing daemon is an error. */
int page_write_report(const struct invocation *invocation, struct error *err);
