/* What a client needs to show verdicts beside a source file, which only the client reads. */
#pragma once

#include "analysis/coverage/coverage.h"
#include "common/base/wire/json_stream.h"

/*
 * The file with verdicts on lines whose path ends most like `wanted`, as an offset into the survey's strings, or 0.
 * A relative `wanted` must fit as a whole. Fails with the choices if several fit equally well.
 */
int source_choose(const struct coverage *coverage, const char *wanted, uint32_t *ret, struct error *err);
/* Writes the member `source`: the state of each line of that file that has code. */
void source_write(struct json_writer *writer, const struct coverage *coverage, uint32_t file);
/*
 * A new object that gives, for the path of each of these files, the lines that have code or begin a function.
 * A text in which they are blank is not the one that was compiled. Linear in the binary's lines.
 */
json_t *landmarks_describe(const struct coverage *coverage, const uint32_t *files, size_t count);
