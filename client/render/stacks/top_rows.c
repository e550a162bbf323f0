/* `top --by` and `top --over-time`. */
#include "client/render/labels.h"
#include "client/render/stacks/stacks.h"
#include "client/render/stacks/top.h"
#include "client/render/table.h"
#include "common/base/text/text.h"

#define BAR_COLUMNS 30

static void add_place(struct table *table, const json_t *row)
{
	if (json_object_get(row, "line"))
		table_add(table, "%s:%ju", json_get_text(row, "file"), (uintmax_t)json_get_count(row, "line"));
	else
		table_add(table, "%s", json_object_get(row, "file") ? json_get_text(row, "file") : "[no lines]");
}

void top_print_rows(const struct terminal *terminal, const json_t *result)
{
	const json_t *rows = json_object_get(result, "rows"), *rest = json_object_get(result, "rest");
	const char *by = json_get_text(result, "by");
	const bool inclusive = json_object_get(json_array_get(rows, 0), "total"), of_threads = streq(by, "thread");
	const bool has_place = streq(by, "line") || streq(by, "file"), has_name = !of_threads && !streq(by, "file");
	const struct cpu_column cpu = cpu_column_of(rest);
	struct column columns[7];
	CLEANUP(table_clear) struct table table = { columns };

	if (inclusive)
		columns[table.column_count++] = (struct column){ "TOTAL", COLUMN_NUMBER };
	if (inclusive && cpu.key)
		columns[table.column_count++] = (struct column){ cpu.title, COLUMN_NUMBER };
	columns[table.column_count++] = (struct column){ inclusive ? "SELF" : "SHARE", COLUMN_NUMBER };
	if (!inclusive && cpu.key)
		columns[table.column_count++] = (struct column){ cpu.title, COLUMN_NUMBER };
	columns[table.column_count++] = (struct column){ "SAMPLES", COLUMN_NUMBER };
	columns[table.column_count++] = (struct column){ of_threads ? "THREAD" : "BINARY", COLUMN_NAME };
	if (has_place)
		columns[table.column_count++] = (struct column){ "SOURCE", COLUMN_PATH };
	if (has_name)
		columns[table.column_count++] = (struct column){ "FUNCTION", COLUMN_FUNCTION };
	json_each(row, rows) {
		const json_t *ranked = inclusive ? json_object_get(row, "total") : row;

		table_add(&table, "%.2f%%", json_get_real(ranked, "share"));
		if (cpu.key)
			table_add(&table, "%s", cores_label(ranked, cpu.key).text);
		if (inclusive)
			table_add(&table, "%.2f%%", json_get_real(row, "share"));
		table_add(&table, "%s", count_label(ranked, "samples").text);
		table_add(&table, "%s",
			  of_threads ? json_get_text(row, "thread") : text_basename(json_get_text(row, "binary")));
		if (has_place)
			add_place(&table, row);
		if (has_name)
			table_add(&table, "%s", json_get_text(row, "name"));
	}
	terminal_print_basis(terminal, result);
	if (json_object_get(result, "stacks")) {
		CLEANUP(freep) char *completeness = stacks_completeness(result);

		terminal_print_wrapped(terminal, completeness, 0);
	}
	fputc('\n', terminal->out);
	table_print(terminal, &table);
	if (json_get_count(rest, "samples") && inclusive)
		fputs("--limit shows more\n", terminal->out);
	else if (json_get_count(rest, "samples"))
		fprintf(terminal->out, "%.2f%% is in the rest; --limit shows more\n", json_get_real(rest, "share"));
}

static double load_of(const json_t *period)
{
	return json_get_real(period, "share") / MAX(json_get_real(period, "seconds"), 1e-9);
}

/* Prints those from `*next` on that came before `until`, which may be NULL. A rollout to many hosts is one line. */
static void print_deploys(const struct terminal *terminal, const json_t *deploys, size_t *next, const char *until)
{
	json_auto_t *shown = json_object();

	for (const json_t *deploy;
	     (deploy = json_array_get(deploys, *next)) && (!until || strcmp(json_get_text(deploy, "time"), until) < 0);
	     ++*next) {
		CLEANUP(freep)
		char *what = xasprintf("%s, build %s", json_get_text(deploy, "path"), json_get_text(deploy, "build"));

		if (!json_object_get(shown, what))
			terminal_print_paragraph(terminal, "  deploy", 9, "at %s of %s", json_get_text(deploy, "time"),
						 what);
		json_put(shown, what, json_true());
	}
}

void top_print_over_time(const struct terminal *terminal, const json_t *result)
{
	const json_t *periods = json_object_get(result, "periods");
	const bool has_cores = cpu_column_of(json_array_get(periods, 0)).key;
	double most = 1e-12;
	size_t next = 0;

	json_each(period, periods)
		most = MAX(most, load_of(period));
	terminal_print_basis(terminal, result);
	fprintf(terminal->out, "\n%-20s  %7s%s  LOAD, IN STEPS OF %s\n", "FROM", "SHARE", has_cores ? "    CORES" : "",
		format_duration((int64_t)json_get_count(result, "step_seconds") * NS_PER_SECOND).text);
	json_each_at(i, period, periods) {
		const int bar = (int)(BAR_COLUMNS * load_of(period) / most + 0.5);

		fprintf(terminal->out, "%-20s  %6.2f%%%*s%s%.*s\n", json_get_text(period, "since"),
			json_get_real(period, "share"), has_cores ? 9 : 0, cores_label(period, "cores").text,
			bar ? "  " : "", bar, "##############################");
		print_deploys(terminal, json_object_get(result, "deploys"), &next,
			      i + 1 < json_array_size(periods) ? json_get_text(period, "until") : NULL);
	}
}
