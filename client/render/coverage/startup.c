#include "client/render/coverage/startup.h"

#include "common/base/text/quantity.h"
#include "common/base/wire/json.h"
#include "common/base/wire/json_list.h"

#define MAX_FILES 20

void startup_print(FILE *out, const json_t *binary)
{
	const json_t *total = json_object_get(json_object_get(binary, "totals"), "startup_only");
	size_t listed = 0;

	if (!json_get_count(total, "functions"))
		return;
	fprintf(out, "\nRan only at start-up, which is not dead (%s; --json lists them):\n",
		format_count(json_get_count(total, "functions")).text);
	json_each(file, json_object_get(binary, "startup_files")) {
		const json_t *tables = json_object_get(file, "tables");

		if (listed++ == MAX_FILES)
			break;
		fprintf(out, "  %9s B of %9s B  %s", format_count(json_get_count(file, "bytes")).text,
			format_count(json_get_count(file, "total_bytes")).text,
			*json_get_text(file, "file") ? json_get_text(file, "file") : "(no source file)");
		if (json_get_bool(file, "nothing_else_ran"))
			fputs("  [nothing else in it ran]", out);
		json_each(table, tables)
			fprintf(out, "%s%s", table == json_array_get(tables, 0) ? "  held by " : ", ",
				json_string_value(table));
		fputc('\n', out);
	}
}
