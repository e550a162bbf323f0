#include "client/render/stacks/stacks.h"

#include <math.h>

#include "client/render/function_names.h"
#include "client/render/labels.h"
#include "common/base/text/text.h"

#define MIN_NAME_COLUMNS 24

char *stacks_completeness(const json_t *result)
{
	const json_t *stacks = json_object_get(result, "stacks");
	const double total = (double)MAX(json_get_count(stacks, "samples"), 1);
	char *text = xasprintf("%s stack%s", count_label(stacks, "samples").text, total > 1 ? "s" : "");

	if (json_get_count(stacks, "complete"))
		text_append(&text, ", %.1f%% complete",
			    floor(1000 * (double)json_get_count(stacks, "complete") / total) / 10);
	json_each(other, json_object_get(stacks, "others"))
		text_append(&text, "; %s: %s", json_get_text(other, "text"), count_label(other, "samples").text);
	return text;
}

static void print_name(const struct terminal *terminal, const json_t *node, const json_t *frame, const char *above,
		       size_t used)
{
	const char *binary = json_get_text(frame, "binary"), *name = json_get_text(frame, "name");
	CLEANUP(freep) char *note = xstrdup(json_get_bool(node, "inlined") ? " (inlined)" : "");

	if (*binary && !streq(binary, above) && *name != '[')
		text_append(&note, "  in %s", text_basename(binary));
	used += terminal_width(note);

	CLEANUP(freep)
	char *fitted = function_name_fit(
		name, terminal->bounded ? MAX(terminal->columns, used + MIN_NAME_COLUMNS) - used : SIZE_MAX);

	fprintf(terminal->out, terminal->colour ? "%s\033[2m%s\033[0m\n" : "%s%s\n", fitted, note);
}

/* Only a fork indents, so that deep stacks stay on the screen. */
static void print_tree(const struct terminal *terminal, const json_t *tree, const char *title, bool with_self)
{
	const json_t *nodes = json_object_get(tree, "nodes"), *frames = json_object_get(tree, "frames");
	const size_t count = json_array_size(nodes);
	const struct cpu_column cpu = cpu_column_of(json_array_get(nodes, 0));
	CLEANUP(freep) struct {
		int children, indent;
		const char *binary;
	} *rows = xcalloc(count + 1, sizeof(*rows));
	FILE *out = terminal->out;

	json_each(node, nodes)
		if (json_is_integer(json_object_get(node, "parent")))
			rows[MIN(json_get_count(node, "parent"), count)].children++;
	fprintf(out, "\n%7s%*s%*s  %s\n", "TOTAL", cpu.key ? 9 : 0, cpu.title, with_self ? 9 : 0,
		with_self ? "SELF" : "", title);
	json_each_at(i, node, nodes) {
		const json_t *frame = json_array_get(frames, json_get_count(node, "frame"));
		const bool is_root = !json_is_integer(json_object_get(node, "parent"));
		__auto_type parent = &rows[is_root ? count : MIN(json_get_count(node, "parent"), count)];
		const bool forks = is_root || parent->children > 1;
		int used = fprintf(out, "%6.2f%%", json_get_real(node, "share"));

		rows[i].indent = parent->indent + 2 * forks;
		rows[i].binary = json_get_text(frame, "binary");
		if (cpu.key)
			used += fprintf(out, "%9s", cores_label(node, cpu.key).text);
		if (with_self)
			used += json_get_count(node, "self_samples")
					? fprintf(out, "%8.2f%%", json_get_real(node, "self_share"))
					: fprintf(out, "%9s", "");
		used += fprintf(out, "%*s%c ", rows[i].indent, "", forks ? '+' : ' ');
		print_name(terminal, node, frame, parent->binary ?: "", (size_t)used);
	}
}

void stacks_print(const struct terminal *terminal, const json_t *result)
{
	CLEANUP(freep) char *completeness = stacks_completeness(result);

	terminal_print_basis(terminal, result);
	terminal_print_wrapped(terminal, completeness, 0);
	if (json_object_get(result, "callers")) {
		print_tree(terminal, json_object_get(result, "callers"), "CALLERS (each is called by the next)", false);
		print_tree(terminal, json_object_get(result, "callees"), "CALLEES (each calls the next)", true);
	} else {
		print_tree(terminal, json_object_get(result, "tree"),
			   "HOT PATHS (each calls the next; + starts a branch)", true);
	}
}
