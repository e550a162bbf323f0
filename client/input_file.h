/* Opens what a user names as an input, be it a file, a pipe or perf's directory, as a file that can seek. */
#pragma once

#include "common/base/wire/json.h"

/*
 * A descriptor, or -errno. "-" is standard input. `want` may name a `part` of a directory, or refuse one with
 * `no_directory`. `reply` learns whether the input is a `directory`, was `piped`, or has a `pending_log`.
 */
int input_file_open(const char *name, const json_t *want, json_t *reply, struct error *err);
