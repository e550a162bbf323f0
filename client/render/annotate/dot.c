/* A function's graph for Graphviz: the hotter a block, the redder, and the busier an edge, the thicker. */
#include <inttypes.h>

#include "client/render/annotate/annotate.h"
#include "client/render/labels.h"

/* Graphviz refuses labels that are too large to lay out. */
#define SHOWN_INSTRUCTIONS 60
#define LINE_BYTES 100

/* Within quotes. Graphviz also reads \N and the like, and HTML entities. */
static void print_escaped(FILE *out, const char *text)
{
	for (const char *at = text; *at; at++) {
		if (at - text >= LINE_BYTES && (*at & 0xc0) != 0x80) {
			fputs("...", out);
			return;
		}
		if (*at == '"' || *at == '\\')
			fputc('\\', out);
		if (*at == '&')
			fputs("&amp;", out);
		else
			fputc(*at, out);
	}
}

static void print_node(FILE *out, const json_t *block, const char *figure)
{
	const json_t *compiler = json_object_get(block, "compiler"),
		     *instructions = json_object_get(block, "instructions");
	double share = json_get_real(block, "share");
	size_t count = json_array_size(instructions);
	const bool never_ran = annotate_never_ran(block);

	fprintf(out, "\tb%" PRIu64 " [fillcolor=\"%s %.3f 1\"%s, label=\"", json_get_count(block, "id"),
		never_ran ? "0.6" : "0", never_ran ? 0.2 : MIN(share / 50, 0.6),
		json_get_count(block, "part") ? ", style=\"filled,dashed\"" : "");
	print_escaped(out, json_get_text(block, "label"));
	if (never_ran)
		fputs(": never ran\\l", out);
	else
		fprintf(out, ": %s %s, share %.1f%%\\l", figure, count_label(block, figure).text, share);
	if (json_object_get(compiler, "entry_count"))
		fprintf(out, "compiler: entry count %" PRIu64 "\\l", json_get_count(compiler, "entry_count"));
	if (json_object_get(compiler, "frequency"))
		fprintf(out, "compiler: frequency %.4g\\l", json_get_real(compiler, "frequency"));
	for (size_t i = 0; i < MIN(count, SHOWN_INSTRUCTIONS); i++) {
		const json_t *instruction = json_array_get(instructions, i);

		fprintf(out, "%" PRIx64 ": ", json_get_address(instruction, "address"));
		print_escaped(out, json_get_text(instruction, "text"));
		fputs("\\l", out);
	}
	if (count > SHOWN_INSTRUCTIONS)
		fprintf(out, "and %zu more\\l", count - SHOWN_INSTRUCTIONS);
	fputs("\"];\n", out);
}

static void print_edge(FILE *out, uint64_t from, size_t position, const json_t *successor, bool timed, uint64_t busiest)
{
	const json_t *compiler = json_object_get(successor, "compiler");
	uint64_t count = json_get_count(successor, "count"), mispredicts = json_get_count(successor, "mispredicts");

	if (json_is_integer(json_object_get(successor, "id"))) {
		fprintf(out, "\tb%" PRIu64 " -> b%" PRIu64, from, json_get_count(successor, "id"));
	} else {
		fprintf(out, "\tout%" PRIu64 "_%zu [shape=oval, style=solid, label=\"", from, position);
		print_escaped(out, json_get_text(successor, "label"));
		fprintf(out, "\"];\n\tb%" PRIu64 " -> out%" PRIu64 "_%zu", from, from, position);
	}
	fprintf(out, " [penwidth=%.2f%s, label=\"", timed ? 1 : 1 + 4 * MIN((double)count / (double)busiest, 1),
		timed || count ? "" : ", color=gray");
	if (timed && *annotate_bounds_label(successor).text)
		fprintf(out, " %s\\l", annotate_bounds_label(successor).text);
	else if (!timed && json_object_get(successor, "probability"))
		fprintf(out, " %.1f%%\\l", 100 * json_get_real(successor, "probability"));
	if (compiler)
		fprintf(out, " compiler %.1f%%\\l", 100 * json_get_real(compiler, "probability"));
	if (mispredicts)
		fprintf(out, " %s mispredicted\\l", format_count(mispredicts).text);
	fputs("\"];\n", out);
}

void annotate_print_dot(FILE *out, const json_t *result)
{
	const json_t *blocks = json_object_get(result, "blocks");
	const bool timed = json_get_bool(result, "estimated");
	uint64_t busiest = 1;

	fputs("digraph blocks {\n\tlabelloc=t;\n\tlabel=\"", out);
	print_escaped(out, json_get_text(json_object_get(result, "function"), "name"));
	fputs("\\n", out);
	print_escaped(out, json_get_text(json_object_get(result, "binary"), "path"));
	fprintf(out, "\\n%s\";\n", timed ? "time from IP samples" : "counts from branch records");
	fputs("\tnode [shape=box, style=filled, fontname=monospace, fontsize=10];\n"
	      "\tedge [fontname=monospace, fontsize=9];\n",
	      out);
	json_each(block, blocks) {
		busiest = MAX(busiest, json_get_count(block, "count"));
		print_node(out, block, timed ? "samples" : "count");
	}
	json_each(block, blocks)
		json_each_at(j, successor, json_object_get(block, "successors"))
			print_edge(out, json_get_count(block, "id"), j, successor, timed, busiest);
	fputs("}\n", out);
}
