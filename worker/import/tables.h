/* The unwind tables of a recording's files, each made when a stack first leads into it. */
#pragma once

#include "collector/import/recording.h"
#include "common/model/unwind_table.h"
#include "worker/files.h"

struct import_tables {
	struct query *query;
	const struct recording *recording;
	const struct elf_file *named; /* --binary, or NULL */
	int64_t recorded_ns;
	struct map by_image;
};

void import_tables_clear(struct import_tables *tables);
/* The recorded file, or NULL if it is not at hand. The caller frees it. */
struct elf_file *import_tables_open(const struct import_tables *tables, const struct image *image);
/* NULL if the recorded file is not at hand. Borrowed. */
const struct unwind_table *import_tables_get(struct import_tables *tables, const struct image *image);
