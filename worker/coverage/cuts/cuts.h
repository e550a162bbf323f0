/* The cuts of a dead-code report as JSON. Both write members of the open object. */
#pragma once

#include "analysis/coverage/deadcode/deadcode.h"
#include "common/base/wire/json_stream.h"

void cuts_write(struct json_writer *writer, const struct deadcode_report *report, uint64_t limit);
/* The chain to each function of that name. */
void cuts_write_why(struct json_writer *writer, const struct deadcode_report *report, const char *name);
