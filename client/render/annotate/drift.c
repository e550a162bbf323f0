/* The branches about which the compiler was most wrong, a table for each binary. */
#include <inttypes.h>
#include <math.h>

#include "client/render/annotate/annotate.h"
#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/base/text/text.h"

static const struct column columns[] = {
	{ "DRIFT", COLUMN_NUMBER },    { "SEEN", COLUMN_NUMBER },	{ "COMPILER", COLUMN_NUMBER },
	{ "MEASURED", COLUMN_NUMBER }, { "EDGE", COLUMN_WORD },		{ "ADDRESS", COLUMN_WORD },
	{ "SOURCE", COLUMN_PATH },     { "FUNCTION", COLUMN_FUNCTION },
};

static double belief(const json_t *successor)
{
	return json_get_real(json_object_get(successor, "compiler"), "probability");
}

/* IP samples show that an edge is rarer than expected, but not always which of several others took its runs. */
static double surprise(const json_t *successor, bool timed)
{
	return timed ? belief(successor) - json_get_real(successor, "max_probability")
		     : json_get_real(successor, "probability") - belief(successor);
}

static void add_row(struct table *table, const json_t *branch, bool timed, bool untrained)
{
	const json_t *worst = NULL;

	json_each(successor, json_object_get(branch, "successors"))
		if (!worst || surprise(successor, timed) > surprise(worst, timed))
			worst = successor;
	if (timed)
		table_add(table, "at least %.0f%%", floor(json_get_real(branch, "drift")));
	else
		table_add(table, "%s%.1f%%", json_get_bool(branch, "within_noise") ? "~" : "",
			  json_get_real(branch, "drift"));
	table_add(table, "%s", count_label(branch, "observations").text);
	table_add(table, "%s%.1f%%", untrained ? "*" : "", 100 * belief(worst));
	if (timed)
		table_add(table, "%s", annotate_bounds_label(worst).text);
	else
		table_add(table, "%.1f%%", 100 * json_get_real(worst, "probability"));
	table_add(table, "%s->%s", json_get_text(branch, "label"), json_get_text(worst, "label"));
	table_add(table, "%s", json_get_text(branch, "address"));
	if (json_get_count(branch, "line"))
		table_add(table, "%s:%" PRIu64, text_basename(json_get_text(branch, "file")),
			  json_get_count(branch, "line"));
	else
		table_add(table, "-");
	table_add(table, "%s", json_get_text(branch, "function"));
}

static void print_binary(const struct terminal *terminal, const json_t *binary)
{
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *branches = json_object_get(binary, "branches");
	bool estimated = json_get_bool(binary, "estimated"), any_untrained = false;
	uint64_t ranked = json_get_count(binary, "ranked"), undecided = json_get_count(binary, "undecided");

	json_each(branch, branches) {
		bool untrained =
			streq(json_get_text(binary, "beliefs"), "profile") && !json_get_bool(branch, "trained");

		add_row(&table, branch, estimated, untrained);
		any_untrained |= untrained;
	}

	CLEANUP(freep)
	char *rule = xasprintf("Branches with SEEN of at least %s: %s%s. Seen less often, and left out: %s%s. ",
			       count_label(binary, "min_count").text, format_count(ranked + undecided).text,
			       ranked > json_array_size(branches) ? " (--limit shows more)" : "",
			       count_label(binary, "too_rare").text,
			       ranked || undecided || !json_get_count(binary, "too_rare")
				       ? ""
				       : "; sample for longer, or lower --min-count");

	if (estimated)
		text_append(
			&rule,
			"SEEN is the IP samples around the branch. They measure time, not runs, so they prove only a "
			"large drift: here in %s, while %s may or may not have drifted. Branch records would tell.",
			ranked ? format_count(ranked).text : "none", format_count(undecided).text);
	else
		text_append(&rule,
			    "SEEN is how often the branch ran in the branch records. A drift with ~ may be chance.");

	CLEANUP(freep) char *title = build_title(binary);

	fprintf(terminal->out, "\n%s\n", title);
	terminal_print_wrapped(terminal, annotate_beliefs_note(binary), 0);
	if (ranked) {
		fputc('\n', terminal->out);
		table_print(terminal, &table);
		fputs("\nDRIFT is the share of a branch's runs that went another way than the compiler expected.\n",
		      terminal->out);
	}
	if (any_untrained)
		fputs("* A static guess: the compiler's profile never entered this function.\n", terminal->out);
	terminal_print_wrapped(terminal, rule, 0);
}

void annotate_print_drift(const struct terminal *terminal, const json_t *result)
{
	size_t unmapped = 0;

	terminal_print_basis(terminal, result);
	json_each(binary, json_object_get(result, "binaries"))
		print_binary(terminal, binary);
	json_each(binary, json_object_get(result, "skipped")) {
		if (json_get_bool(binary, "failed"))
			log_line("skipped: %s", json_get_text(binary, "reason"));
		else
			unmapped++;
	}
	if (unmapped)
		fprintf(terminal->out, "\n%zu other %s no usable PGO analysis map.\n", unmapped,
			unmapped == 1 ? "binary has" : "binaries have");
}
