/* The state of every function of some binaries, and the totals by state. */
#include "common/base/text/typed_list.h"
#include "worker/coverage/covered.h"
#include "worker/coverage/describe.h"
#include "worker/coverage/lines.h"
#include "worker/coverage/output.h"
#include "worker/coverage/source_lines.h"
#include "worker/select/current_build.h"

/* What is totalled and listed: the states, and the executed functions that have few samples. */
#define GROUP_COLD COVERAGE_STATES
#define GROUPS (COVERAGE_STATES + 1)
#define UNSET UINT64_MAX

struct listing {
	bool groups[GROUPS];
	uint64_t limit, cold_threshold;
	bool summary, blocks;
	const char *source; /* a file whose lines are listed in place of the functions, or NULL */
};

DEFINE_VEC(verdict_list, const struct verdict *)

static const char *group_name(unsigned group)
{
	return group == GROUP_COLD ? "cold" : coverage_state_name(group);
}

static int parse_states(const char *text, struct listing *listing, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };

	if (typed_list_split(text, &words, err) < 0)
		return error_prefix(err, "state");
	if (!words.count)
		return error_set(err, -EUSAGE, "the list of states is empty; leave it out for all of them");
	vec_each(word, &words) {
		unsigned group = 0;

		while (group < COVERAGE_STATES && !streq(*word, group_name(group)))
			group++;
		if (group == COVERAGE_STATES)
			return error_set(err, -EUSAGE,
					 "'%s' is no state; --state takes executed, never-entered, inlined, unseen and "
					 "unwatchable",
					 *word);
		listing->groups[group] = true;
	}
	return 0;
}

static int read_listing(const struct query *query, struct listing *listing, struct error *err)
{
	const char *states = NULL;

	*listing = (struct listing){ .limit = UNSET, .cold_threshold = UNSET };
	if (query_get_text(query, "state", &states, err) < 0 ||
	    query_get_number(query, "limit", 1, COUNT_MAX, &listing->limit, err) < 0 ||
	    query_get_number(query, "cold_threshold", 0, COUNT_MAX, &listing->cold_threshold, err) < 0 ||
	    query_get_text(query, "source", &listing->source, err) < 0 ||
	    query_get_bool(query, "blocks", &listing->blocks, err) < 0 ||
	    query_get_bool(query, "summary", &listing->summary, err) < 0)
		return err->code;
	for (unsigned group = 0; group < GROUPS; group++)
		listing->groups[group] = !states || group == GROUP_COLD;
	return states ? parse_states(states, listing, err) : 0;
}

static bool is_cold(const struct listing *listing, const struct verdict *verdict)
{
	return verdict->state == COVERAGE_EXECUTED && listing->cold_threshold != UNSET &&
	       verdict->samples <= listing->cold_threshold;
}

static json_t *describe_totals(const struct coverage *coverage, const struct listing *listing)
{
	struct code_size groups[GROUPS] = { 0 }, maybe = { 0 }, unknown = { 0 }, all = { 0 };
	json_t *totals = json_object();

	vec_each(verdict, &coverage->verdicts) {
		code_size_add(&groups[verdict->state], verdict->size);
		code_size_add(&all, verdict->size);
		if (is_cold(listing, verdict))
			code_size_add(&groups[GROUP_COLD], verdict->size);
		if (verdict->machine_code_only)
			code_size_add(&unknown, verdict->size);
		if (verdict->maybe)
			code_size_add(&maybe, verdict->size);
	}
	for (unsigned group = 0; group < GROUPS; group++)
		if (group != GROUP_COLD || listing->cold_threshold != UNSET)
			json_put(totals, group_name(group), code_size_describe(groups[group]));
	json_put(totals, "maybe-inlined", code_size_describe(maybe));
	json_put(totals, "inlining-unknown", code_size_describe(unknown));
	json_put(totals, "all", code_size_describe(all));
	return totals;
}

static int compare_sizes(const void *left, const void *right)
{
	const struct verdict *a = *(const struct verdict *const *)left, *b = *(const struct verdict *const *)right;

	return COMPARE(b->size, a->size) ?: COMPARE(a->address, b->address);
}

static void write_functions(struct json_writer *writer, const struct coverage *coverage, const struct listing *listing)
{
	CLEANUP(verdict_list_clear) struct verdict_list order = { 0 };
	uint64_t listed[GROUPS] = { 0 };

	json_write_open(writer, "functions", '[');
	vec_each(verdict, &coverage->verdicts)
		vec_push(&order, verdict);
	if (listing->limit != UNSET)
		vec_sort(&order, compare_sizes);
	vec_each(verdict, &order) {
		unsigned group = is_cold(listing, *verdict) ? GROUP_COLD : (*verdict)->state;

		if (!listing->groups[group] || listed[group]++ >= listing->limit)
			continue;

		json_t *function = verdict_describe(coverage, *verdict);

		if (group == GROUP_COLD)
			json_put(function, "cold", json_true());
		json_write_open(writer, NULL, '{');
		json_write_members(writer, function);
		if (listing->blocks && coverage_has_blocks(coverage))
			blocks_write(writer, coverage, *verdict);
		json_write_close(writer, '}');
	}
	json_write_close(writer, ']');
}

static int explain_no_source(const char *wanted, bool has_blocks, bool has_lines, bool needs_binary, struct error *err)
{
	if (!has_blocks)
		return error_set(err, -ENODATA, "no selected binary has verdicts on lines; " HOW_TO_GET_LINES);
	if (!has_lines && needs_binary)
		return error_set(err, -ENODATA,
				 "lines need the code beside the debug file; give `profctl symbols` the binary too");
	if (!has_lines)
		return error_set(
			err, -ENODATA,
			"lines need debug information; build with -g, or give `profctl symbols` the debug file");
	return error_set(err, -ENOENT, "no selected binary has code from %s; check the name, and --binary", wanted);
}

static int write_binaries(struct query *query, struct json_writer *writer, const struct stored_binaries *binaries,
			  const struct store_filter *filter, const struct listing *listing, struct error *err)
{
	const char *without_blocks = NULL;
	bool has_blocks = false, has_lines = false, has_source = false, needs_binary = false;

	if (listing->cold_threshold != UNSET)
		json_write(writer, "cold_threshold", json_count(listing->cold_threshold));
	json_write_open(writer, "binaries", '[');
	vec_each(binary, binaries) {
		CLEANUP(covered_clear) struct covered covered = { 0 };
		uint32_t file = 0;

		if (covered_load(query, binary, filter, LOAD_ALL | LOAD_NO_REFERENCES, &covered, err) < 0 ||
		    (listing->source && source_choose(&covered.coverage, listing->source, &file, err) < 0))
			return err->code;
		has_blocks |= coverage_has_blocks(&covered.coverage);
		has_lines |= covered.coverage.lines.lines.count > 0;
		has_source |= file > 0;
		needs_binary |= covered.survey.needs_binary;
		if (listing->source && !file)
			continue;
		json_write_open(writer, NULL, '{');
		json_write_members(writer,
				   json_pack("{so so so so so so so}", "path", json_text(binary->path), "build_id",
					     json_text(binary->build_id), "identity", json_text(binary->identity),
					     "observed", observed_describe(&covered.coverage), "build",
					     json_text(binary->build), "text_bytes", json_count(covered.text_bytes),
					     "totals", describe_totals(&covered.coverage, listing)));
		if (coverage_has_blocks(&covered.coverage))
			json_write(writer, "line_totals", line_totals_describe(&covered.coverage));
		else if (listing->blocks)
			without_blocks = without_blocks ?: binary->path;
		if (file) {
			source_write(writer, &covered.coverage, file);
			json_write(writer, "landmarks", landmarks_describe(&covered.coverage, &file, 1));
		} else if (!listing->summary) {
			write_functions(writer, &covered.coverage, listing);
		}
		json_write_close(writer, '}');
	}
	json_write_close(writer, ']');
	if (listing->source && !has_source)
		return explain_no_source(listing->source, has_blocks, has_lines, needs_binary, err);
	if (without_blocks)
		query_warn(query, "%s has no verdicts on blocks; " HOW_TO_GET_LINES, without_blocks);
	return 0;
}

int run_coverage(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = { 0 };
	struct json_writer file = { 0 };
	const char *format = NULL;
	struct store_filter filter;
	struct listing listing;

	if (read_listing(query, &listing, err) < 0 || query_get_text(query, "format", &format, err) < 0 ||
	    covered_select(query, &binaries, &filter, err) < 0)
		return err->code;
	if (format && !streq(format, "json"))
		return error_set(err, -EUSAGE, "format must be json");
	if (!binaries.count)
		return error_set(err, -ENODATA,
				 "nothing was watched or sampled%s; `profctl watch PATH` or `profctl record --probe -- "
				 "COMMAND` gathers evidence",
				 filter.since_ns || filter.until_ns ? " in that period" : " yet");
	current_builds_drop_replaced(query, &binaries);
	if (!format)
		return write_binaries(query, &query->reply, &binaries, &filter, &listing, err);
	if (report_file_open(query, &file.out, err) < 0)
		return err->code;
	json_write_open(&file, NULL, '{');

	int r = write_binaries(query, &file, &binaries, &filter, &listing, err);

	report_file_end_json(query, &file);
	return report_file_close(file.out, err) < 0 ? err->code : r;
}
