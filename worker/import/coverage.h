/* Stages LLVM's instrumentation profiles as coverage evidence, with the survey of their binary. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "common/model/evidence.h"
#include "worker/import/binaries.h"

struct coverage_import {
	const struct import_job *job;
	uint64_t ran_for_ns; /* nonzero if the user states that the build followed the recipe */

	/* One stated time covers all files of the import, so all end when the first was written. */
	int64_t end_ns;
	/* The latest binary, which the next file is likely to share. */
	int64_t binary_id;
	char *build_id, *identity;
	struct survey survey;
};

void coverage_import_clear(struct coverage_import *import);
/* Reads one file, for which llvm_profile_recognise() holds, and describes it in `report`. */
int import_coverage(struct coverage_import *import, int fd, const char *name, json_t *report, struct error *err);
