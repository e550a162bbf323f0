#include "client/render/stacks/top.h"

#include "client/render/build_names.h"
#include "client/render/function_names.h"
#include "client/render/labels.h"

#define MIN_NAME_COLUMNS 16
/* Below this, names need the room of the cores and the totals. */
#define WIDE_COLUMNS 70

/* The columns up to the count. Without `cpu.key` or totals, theirs are left out. */
static void print_shares(FILE *out, const json_t *row, struct cpu_column cpu, bool has_totals)
{
	const json_t *total = json_object_get(row, "total");

	fprintf(out, "%6.2f%%  ", json_get_real(row, "share"));
	if (cpu.key)
		fprintf(out, "%*s  ", (int)MAX(strlen(cpu.title), 6), cores_label(row, cpu.key).text);
	if (total && has_totals)
		fprintf(out, "%6.2f%%  ", json_get_real(total, "share"));
	else if (has_totals)
		fprintf(out, "%9s", "");
}

void top_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *functions = json_object_get(result, "functions"), *rest = json_object_get(result, "rest");
	const char *counted = streq(json_get_text(result, "source"), "branches") ? "RANGES" : "SAMPLES";
	size_t count_width = MAX(strlen(counted), strlen(count_label(rest, "count").text));
	size_t binary_width = strlen("BINARY");
	CLEANUP(strings_clear) struct strings names = { 0 };
	const bool is_wide = !terminal->bounded || terminal->columns >= WIDE_COLUMNS;
	const struct cpu_column cpu = cpu_column_of(is_wide ? rest : NULL);
	const int cpu_width = cpu.key ? (int)MAX(strlen(cpu.title), 6) + 2 : 0;
	bool has_totals = false;
	FILE *out = terminal->out;

	json_each(function, functions) {
		CLEANUP(freep) char *binary = build_short_name(functions, function, "binary");

		has_totals |= is_wide && json_object_get(function, "total") != NULL;
		vec_push(&names, xstrdup(json_get_text(function, "name")));
		count_width = MAX(count_width, strlen(count_label(function, "count").text));
		binary_width = MAX(binary_width, terminal_width(binary));
	}
	if (terminal->bounded)
		binary_width = MIN(binary_width, MAX(terminal->columns / 3, strlen("BINARY")));

	size_t taken = strlen("100.00%  ") * (1 + has_totals) + (size_t)cpu_width + count_width + 2 + binary_width + 2;
	size_t name_width = terminal->bounded ? MAX(terminal->columns, taken + MIN_NAME_COLUMNS) - taken : SIZE_MAX;

	function_names_fit(&names, 0, 1, name_width);
	terminal_print_basis(terminal, result);
	fprintf(out, "\n%7s%*s%s  %*s  %-*s  FUNCTION\n", "SHARE", cpu_width, cpu.title, has_totals ? "    TOTAL" : "",
		(int)count_width, counted, (int)binary_width, "BINARY");
	json_each_at(i, function, functions) {
		print_shares(out, function, cpu, has_totals);
		fprintf(out, "%*s  ", (int)count_width, count_label(function, "count").text);

		CLEANUP(freep) char *binary = build_short_name(functions, function, "binary");
		size_t used = terminal_print_cut(out, binary, binary_width, strchr(binary, '('));

		fprintf(out, "%*s%s\n", (int)(binary_width - used + 2), "", names.items[i]);
	}
	if (json_get_count(rest, "count")) {
		print_shares(out, rest, cpu, has_totals);
		fprintf(out, "%*s  the rest; --limit shows more\n", (int)count_width, count_label(rest, "count").text);
	}
	terminal_print_weighting(terminal, result);
}
