/* The binaries of a recording that is being imported: stand-ins while it is read, and then their files, if found. */
#pragma once

#include "collector/import/recording.h"
#include "store/counts/write.h"
#include "worker/files.h"
#include "worker/import/branches.h"
#include "worker/import/jit.h"
#include "worker/import/search.h"

/* What all the files of one import share. */
struct import_job {
	struct query *query;
	struct store *staging;	/* NULL until the first counts are written */
	struct elf_file *named; /* --binary, or NULL */
	uint64_t max_count;	/* 0 for no limit */
};

struct import_binaries {
	const struct import_job *job;
	bool undated; /* the input is a pipe or text, which may have been made long after the samples */
	bool warned_undated;
	struct branch_census census; /* of the files that were found, if the stacks are unlabelled */
	struct map stand_ins;	     /* by image */
	struct map archives;	     /* by image, for each file that was looked at */
	struct searches searches;
	struct jit_import jit;
	int64_t anonymous_id; /* the stand-in for all anonymous code, or 0 */
};

void import_binaries_clear(struct import_binaries *binaries);
/* While the recording is read: the image has counts, so its file will be needed. */
void import_binaries_expect(struct import_binaries *binaries, struct image *image);
/* If the series is of a zip archive, its members become series of their own, at the end of the window. */
void import_binaries_split(struct import_binaries *binaries, struct window *window, struct series *series);
struct binding import_binaries_bind(struct import_binaries *binaries, struct series *series);
/* Gives each stand-in its identity. Fails if --binary is not the recording's. */
int import_binaries_identify(struct import_binaries *binaries, const struct recording *recording, const char *uuid,
			     int64_t recorded_ns, struct error *err);

/* Stages a file's identity and names under that raw path. Returns its id. */
int64_t import_stage_file(const struct import_job *job, struct elf_file *file, const char *path, struct error *err);
