#include "client/render/annotate/annotate.h"

#include <inttypes.h>
#include <math.h>

#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "common/base/text/text.h"

/* Where the measurements start, to the right of the compiler's figures. */
#define MEASURED_COLUMN 48
#define HOT_PERCENT 5.0
#define MIN_TEXT_COLUMNS 24

struct listing {
	const struct terminal *terminal;
	bool timed; /* there are only IP samples, which count no runs */
	bool has_counts, has_states;
	int samples_width, address_width;
	const char *file; /* of the last source line shown */
	uint64_t line;
};

const char *annotate_beliefs_note(const json_t *report)
{
	const char *beliefs = json_get_text(report, "beliefs");

	if (streq(beliefs, "profile"))
		return "The compiler's figures come from the profile that it was built with.";
	if (streq(beliefs, "static"))
		return "The compiler's figures are static guesses: it was built without a profile.";
	if (streq(beliefs, "unknown"))
		return "The map has no entry counts, so the compiler's figures may be static guesses.";
	if (json_get_bool(report, "stale_map"))
		return "The compiler's figures are of the code before BOLT, so they are left out.";
	return "The compiler's figures need clang -fbasic-block-address-map -mllvm -pgo-analysis-map=all.";
}

struct label annotate_bounds_label(const json_t *successor)
{
	double min = floor(100 * json_get_real(successor, "min_probability"));
	double max = ceil(100 * json_get_real(successor, "max_probability"));
	struct label label = { "" };

	if (min > 0 && max < 100)
		snprintf(label.text, sizeof(label.text), "%.0f%% to %.0f%%", min, max);
	else if (min > 0)
		snprintf(label.text, sizeof(label.text), "at least %.0f%%", min);
	else if (max < 100)
		snprintf(label.text, sizeof(label.text), "at most %.0f%%", max);
	return label;
}

bool annotate_never_ran(const json_t *block)
{
	return streq(json_get_text(block, "state"), "never-entered");
}

static void pad_to_measured(FILE *out, size_t used)
{
	fprintf(out, "%*s", used + 2 > MEASURED_COLUMN ? 2 : (int)(MEASURED_COLUMN - used), "");
}

/* Ten digits and always a point, as LLVM writes them. */
static struct label format_frequency(double frequency)
{
	struct label label;
	int length = snprintf(label.text, sizeof(label.text), "%.10g", frequency);

	if (!strpbrk(label.text, ".e"))
		snprintf(label.text + length, sizeof(label.text) - (size_t)length, ".0");
	return label;
}

static void print_label(const struct listing *listing, const json_t *block)
{
	const json_t *compiler = json_object_get(block, "compiler");
	bool has_entry = json_object_get(compiler, "entry_count"), colour = listing->terminal->colour;
	const char *figure = listing->timed ? "samples" : "count";
	FILE *out = listing->terminal->out;

	fputs(colour ? "\n\033[1m" : "\n", out);

	int used = fprintf(out, "<%s>%s", json_get_text(block, "label"), compiler ? " (" : "");

	if (has_entry)
		used += fprintf(out, "Entry count: %" PRIu64, json_get_count(compiler, "entry_count"));
	if (json_object_get(compiler, "frequency"))
		used += fprintf(out, "%sFrequency: %s", has_entry ? ", " : "",
				format_frequency(json_get_real(compiler, "frequency")).text);
	used += fprintf(out, "%s:", compiler ? ")" : "");
	if (annotate_never_ran(block)) {
		pad_to_measured(out, (size_t)used);
		fprintf(out, "%snever ran in %s watched", colour ? "\033[34m" : "",
			duration_label(block, "watched_ns").text);
	} else if (listing->has_states && !json_get_count(block, figure)) {
		pad_to_measured(out, (size_t)used);
		fputs(streq(json_get_text(block, "state"), "executed") ? "ran, but not sampled" : "not sampled", out);
	} else if (listing->has_counts) {
		pad_to_measured(out, (size_t)used);
		fprintf(out, "%s %s", figure, count_label(block, figure).text);
		if (json_object_get(block, "frequency") && json_get_count(block, "count"))
			fprintf(out, ", frequency %.4g", json_get_real(block, "frequency"));
		fprintf(out, ", share %.1f%%", json_get_real(block, "share"));
	}
	fputs(colour ? "\033[0m\n" : "\n", out);
}

static void print_successor(const struct listing *listing, const json_t *successor)
{
	const json_t *compiler = json_object_get(successor, "compiler");
	uint64_t count = json_get_count(successor, "count"), mispredicts = json_get_count(successor, "mispredicts");
	FILE *out = listing->terminal->out;
	size_t used = (size_t)fprintf(out, "  -> ");

	used += terminal_print_cut(out, json_get_text(successor, "label"), MEASURED_COLUMN - used - 2, false);
	if (compiler)
		used += (size_t)fprintf(out, ":[0x%08" PRIx64 " / 0x80000000 = %.2f%%]",
					json_get_count(compiler, "numerator"),
					100 * json_get_real(compiler, "probability"));
	if (listing->timed && *annotate_bounds_label(successor).text) {
		pad_to_measured(out, used);
		fputs(annotate_bounds_label(successor).text, out);
	} else if (!listing->timed && json_object_get(successor, "probability")) {
		pad_to_measured(out, used);
		fprintf(out, "%.2f%%, count %s", 100 * json_get_real(successor, "probability"),
			format_count(count).text);
		if (mispredicts)
			fprintf(out, ", %s mispredicted", format_count(mispredicts).text);
	}
	fputc('\n', out);
}

static void print_rest(const struct terminal *terminal, const char *text, int used, bool keep_end)
{
	size_t room = MAX(terminal->columns, (size_t)used + MIN_TEXT_COLUMNS) - (size_t)used;

	terminal_print_cut(terminal->out, text, terminal->bounded ? room : SIZE_MAX, keep_end);
}

static void print_source(struct listing *listing, const json_t *instruction)
{
	const char *file = json_get_text(instruction, "file"), *source = json_get_text(instruction, "source");
	uint64_t line = json_get_count(instruction, "line");

	if (!line || (line == listing->line && streq(file, listing->file)))
		return;

	CLEANUP(freep)
	char *place = xasprintf("%s:%" PRIu64 "%s%s", text_basename(file), line, *source ? "  " : "", source);
	FILE *out = listing->terminal->out;

	print_rest(listing->terminal, place, fprintf(out, "%*s; ", listing->samples_width + 12, ""), !*source);
	fputc('\n', out);
	listing->file = file;
	listing->line = line;
}

static void print_instruction(const struct listing *listing, const json_t *instruction)
{
	uint64_t samples = json_get_count(instruction, "samples");
	double share = json_get_real(instruction, "share");
	bool hot = listing->terminal->colour && share >= HOT_PERCENT;
	FILE *out = listing->terminal->out;

	fputs(hot ? "\033[31m" : "", out);

	int used = samples ? fprintf(out, "  %*s %6.2f%%", listing->samples_width, format_count(samples).text, share)
			   : fprintf(out, "%*s", listing->samples_width + 10, "");

	used += fprintf(out, " %c%*" PRIx64 ":  ", json_get_bool(instruction, "in_inlined") ? '*' : ' ',
			listing->address_width, json_get_address(instruction, "address"));
	print_rest(listing->terminal, json_get_text(instruction, "text"), used, false);
	fputs(hot ? "\033[0m\n" : "\n", out);
}

static void print_scope(const struct terminal *terminal, const json_t *result)
{
	const json_t *inlined = json_object_get(result, "inlined"), *excerpt = json_object_get(result, "excerpt");
	uint64_t never_ran = 0;

	json_each(block, json_object_get(result, "blocks"))
		never_ran += json_get_bool(block, "hidden") && annotate_never_ran(block);
	if (inlined)
		terminal_print_paragraph(
			terminal, "", 0,
			"%s was inlined here, and its instructions have a *. This is the hottest of the "
			"sampled functions that hold it (%s), with %s of its %s samples.",
			json_get_text(inlined, "name"), count_label(inlined, "hosts").text,
			count_label(inlined, "samples_here").text, count_label(inlined, "samples").text);
	if (excerpt)
		terminal_print_paragraph(terminal, "", 0,
					 "These are %s of %s blocks, with a share of %.1f%%; --all shows the others.",
					 count_label(excerpt, "blocks").text,
					 format_count(json_array_size(json_object_get(result, "blocks"))).text,
					 json_get_real(excerpt, "share"));
	if (never_ran)
		terminal_print_paragraph(terminal, "", 0, "Of the others, %s never ran.", format_count(never_ran).text);
}

static void print_heading(const struct listing *listing, const json_t *result)
{
	const json_t *function = json_object_get(result, "function");
	const char *counts = "Counts are from branch records, which hold about 3% more branches than blocks.";

	if (!listing->has_counts)
		counts = listing->has_states
				 ? "This function has no samples. What ran is known from a watch."
				 : "Nothing was measured in this function, which does not prove that it never ran.";
	else if (listing->timed)
		counts = "IP samples show the time in a block, not how often it ran. An edge has a figure only where "
			 "they prove a bound.";

	const json_t *binary = json_object_get(result, "binary");
	CLEANUP(freep) char *build = build_title(binary);
	CLEANUP(freep)
	char *amount = xasprintf(": %s samples, %.1f%% of the binary's", count_label(function, "samples").text,
				 json_get_real(function, "share"));
	FILE *out = listing->terminal->out;

	terminal_print_basis(listing->terminal, result);
	fputc('\n', out);
	terminal_print_paragraph(listing->terminal, "", 0, "%s in %s%s.", json_get_text(function, "name"), build,
				 json_get_count(binary, "samples") ? amount : "");
	terminal_print_paragraph(
		listing->terminal, "", 0,
		"%s Before an instruction stand its samples and their share. Blocks are %s. %s", counts,
		streq(json_get_text(result, "block_source"), "map") ? "the compiler's" : "recovered by disassembly",
		annotate_beliefs_note(result));
	print_scope(listing->terminal, result);
	fprintf(out, "\n%-*sMEASURED\n", MEASURED_COLUMN,
		streq(json_get_text(result, "beliefs"), "none") ? "BLOCK" : "BLOCK, AS THE COMPILER EXPECTED IT");
}

void annotate_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *blocks = json_object_get(result, "blocks"), *parts = json_object_get(result, "parts");
	uint64_t samples = json_get_count(json_object_get(result, "function"), "samples"), part = 0;
	struct listing listing = { .terminal = terminal,
				   .timed = json_get_bool(result, "estimated"),
				   .has_counts = samples,
				   .samples_width = (int)strlen(format_count(samples).text),
				   .file = "" };

	json_each(block, blocks) {
		listing.has_counts |= json_get_count(block, "count") != 0;
		listing.has_states |= annotate_never_ran(block) || (!json_get_count(block, "samples") &&
								    streq(json_get_text(block, "state"), "executed"));
		listing.address_width = MAX(listing.address_width, (int)strlen(json_get_text(block, "address")) - 2);
	}
	print_heading(&listing, result);
	json_each(block, blocks) {
		if (json_get_bool(block, "hidden")) {
			listing.line = 0;
			continue;
		}
		if (json_get_count(block, "part") != part) {
			part = json_get_count(block, "part");
			fputc('\n', terminal->out);
			print_rest(terminal, json_get_text(json_array_get(parts, part), "name"),
				   fprintf(terminal->out, "Split off as "), true);
			fputc('\n', terminal->out);
		}
		print_label(&listing, block);
		json_each(item, json_object_get(block, "instructions")) {
			print_source(&listing, item);
			print_instruction(&listing, item);
		}
		json_each(item, json_object_get(block, "successors"))
			print_successor(&listing, item);
	}
}
