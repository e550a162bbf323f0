/* Has a worker make the unwind table that the collector has ordered. The worker gets the file, and never a stack. */
#pragma once

#include "daemon/ingest/examine.h"

/* Answers the oldest order, if there is one. It reads no file that the filter keeps out. Writer thread only. */
void tables_make_next(const struct examiner *examiner, struct collector *collector, const struct filter_links *links);
