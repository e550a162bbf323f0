/* Finds the files of a diff in a build, and tells whether the diff is against the text that was compiled. */
#pragma once

#include "analysis/coverage/deletion/unified_diff.h"
#include "analysis/coverage/verdict.h"
#include "common/base/map.h"

struct built_file {
	const char *path;
	uint32_t offset; /* of the path, in the survey's strings */
	VEC(const struct verdict *) functions;
	struct built_file *namesake; /* the next with its base name */
};

/* A build's source files. It borrows the coverage. */
struct built_files {
	struct map by_offset, by_name;
};

DEFINE_VEC(built_file_list, const struct built_file *)

struct built_files built_files_of(const struct coverage *coverage);
void built_files_clear(struct built_files *files);
/* Those whose paths end most like the changed file's. */
struct built_file_list built_files_find(const struct built_files *files, const struct changed_file *changed);

/* The position of a line of the diff that contradicts the build, the count of lines for one it lacks, or SIZE_MAX. */
size_t source_find_misfit(const struct coverage *coverage, const struct built_file *built,
			  const struct changed_file *changed);

/* A hash of the name of the function whose definition seems to begin on this line, or 0. */
uint64_t source_defined_name(const struct old_line *line);
/* The same hash, of the name without its scope and parameters. */
uint64_t source_bare_name(const struct coverage *coverage, const struct verdict *verdict);
