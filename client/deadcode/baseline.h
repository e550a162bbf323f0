/* An earlier JSON report, and what has changed since. Functions are matched by source name and file, in O(n). */
#pragma once

#include "common/base/wire/json.h"

/* Checks that it is a report of `deadcode`, and makes its names inert. */
int baseline_read(const char *path, json_t **ret, struct error *err);

/*
 * Gives each binary of `report` its `changes`, marks its new functions, and names the baseline's other binaries in
 * `missing`. The binaries need their `others`, ignored functions included.
 */
void baseline_compare(const json_t *baseline, json_t *report);
