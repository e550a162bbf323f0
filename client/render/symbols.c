#include "client/render/symbols.h"

#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/base/wire/json_list.h"

void render_lacking_symbols(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = { { "SAMPLES", COLUMN_NUMBER },
						 { "NEEDS", COLUMN_WORD },
						 { "BUILD-ID", COLUMN_WORD },
						 { "PATH", COLUMN_PATH } };
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	json_each(binary, json_object_get(result, "binaries")) {
		table_add(&table, "%s", count_label(binary, "samples").text);
		table_add(&table, "%s", json_get_text(binary, "needs"));
		table_add(&table, "%s", *json_get_text(binary, "build_id") ? json_get_text(binary, "build_id") : "-");
		table_add(&table, "%s", json_get_text(binary, "path"));
	}
	if (!table.cells.count) {
		puts("No binary lacks symbols.");
		return;
	}
	table_print(terminal, &table);
	puts("\nGive unstripped files or debug files to `profctl symbols FILE|DIRECTORY...`, or try --debuginfod.");
}

void render_added_symbols(const struct terminal *terminal, const json_t *result)
{
	const uint64_t kept = json_get_count(result, "kept");

	json_each(binary, json_object_get(result, "binaries")) {
		printf("%s: names for %s functions%s\n", json_get_text(binary, "path"),
		       count_label(binary, "functions").text,
		       json_get_bool(binary, "dwarf") ? ", with lines and inlining" : "");
		if (json_get_bool(binary, "needs_binary"))
			printf("  its code is not here: for deadcode, annotate and export, also give the binary "
			       "(build-id "
			       "%s), stripped or not\n",
			       json_get_text(binary, "build_id"));
		else if (!json_get_bool(binary, "dwarf"))
			puts("  it has no DWARF: for lines, inlining and dead code, give a debug file that has");
		if (*json_get_text(binary, "needs_common_file"))
			printf("  part of its DWARF is in the common file that dwz made (build-id %s); give that too\n",
			       json_get_text(binary, "needs_common_file"));
	}
	if (kept)
		printf("%s %s no binary in the database, and %s kept in case one comes\n", format_count(kept).text,
		       kept == 1 ? "file matches" : "files match", kept == 1 ? "is" : "are");
	json_each(path, json_object_get(result, "not_found"))
		printf("%s: no server has its symbols\n", json_string_value(path));
}
