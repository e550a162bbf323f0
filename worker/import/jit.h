/* Names the JIT samples of a recording from the perf maps and jitdumps that its user has at hand. */
#pragma once

#include "analysis/binary/jit/name_table.h"
#include "collector/import/recording.h"
#include "worker/query.h"

struct jit_import {
	struct query *query;
	const struct recording *recording;
	uint64_t number;     /* of the input */
	int64_t modified_ns; /* of its file */
	struct name_table table;
	unsigned warnings;
};

/* If its process has a file, the series counts by slot afterwards. */
void jit_import_name(struct jit_import *import, struct series *series);
/*
 * The binary for all the anonymous samples of the recording. It is one binary, so that a merge can tell two imports
 * of a recording apart by their names, and keep one.
 */
int64_t jit_import_stage(struct jit_import *import, struct store *staging);
