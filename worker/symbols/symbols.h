/* Better names for a stored binary from files that came later. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "store/counts/read.h"
#include "worker/query.h"

/* The survey that a watch of this file would store. */
int symbols_survey(struct elf_file *file, const struct layout *layout, bool with_blocks, struct survey *ret,
		   struct error *err);
/*
 * Replaces a stored survey that has no DWARF, for one report, if the client has a better file or the layout has names
 * by now. Without `binary`, no file is looked for.
 */
void symbols_improve_survey(struct query *query, const struct stored_binary *binary, const struct layout *layout,
			    bool has_names, struct survey *survey);
/* The layout of a recording's binary from its debug file alone, if the daemon keeps that. Or NULL. */
struct layout *symbols_recorded_layout(struct query *query, const struct stored_binary *binary);
/* Whether a debug file is kept under that identity or build-id, but no copy of the code. */
bool symbols_lack_only_code(struct query *query, const char *key);
