/* Whether a selection's profile can be trusted. */
#include "worker/check/check.h"

#include <inttypes.h>

#include "analysis/check/code.h"
#include "analysis/check/sampling.h"
#include "common/base/text/quantity.h"
#include "store/counts/audit.h"
#include "worker/files.h"
#include "worker/select/current_build.h"

static const char *const severity_names[SEVERITIES] = { "note", "warning", "error" };

static json_t *describe(const struct finding *finding, bool in_file)
{
	return json_pack("{ss ss so so ss so so so so*}", "id", finding_name(finding->id), "severity",
			 severity_names[finding->severity], "message", json_text(finding->message), "evidence",
			 json_text(finding->evidence), "remedy", finding_remedy(finding->id, in_file), "binary",
			 json_text(in_file ? NULL : finding->binary), "function", json_text(finding->function),
			 "address", finding->has_address ? json_address(finding->address) : json_null(), "file",
			 in_file ? json_text(finding->binary) : NULL);
}

void findings_report(const struct findings *findings, uint32_t allowed, bool in_files, json_t *result)
{
	json_t *listed = json_array(), *silenced = json_array(), *totals = json_object();

	for (int severity = SEVERITY_ERROR; severity >= 0; severity--) {
		size_t before = json_array_size(listed);

		vec_each(finding, findings)
			if ((int)finding->severity == severity)
				json_array_append_new(allowed >> finding->id & 1 ? silenced : listed,
						      describe(finding, in_files));
		json_put(totals, severity_names[severity], json_count(json_array_size(listed) - before));
	}
	json_put(result, "findings", listed);
	json_put(result, "allowed", silenced);
	json_put(result, "severities", totals);
}

json_t *json_count_summary(struct count_summary summary)
{
	json_t *rows = json_array();

	for (const struct count_cutoff *row = summary.cutoffs; row < summary.cutoffs + SUMMARY_CUTOFFS; row++)
		json_array_append_new(rows, json_pack("{so so ss}", "cutoff", json_count(row->millionths), "blocks",
						      json_count(row->blocks), "min_count",
						      format_wide(row->min_count).text));
	return json_pack("{so so ss ss ss so}", "functions", json_count(summary.functions), "blocks",
			 json_count(summary.blocks), "total_count", format_wide(summary.total).text,
			 "max_function_count", format_wide(summary.max_function_count).text, "max_internal_count",
			 format_wide(summary.max_internal_count).text, "cutoffs", rows);
}

static void check_history(const struct selection *selection, const struct stored_binary *binary,
			  struct findings *findings)
{
	CLEANUP(sampled_windows_clear) struct sampled_windows windows = { 0 };
	struct store_filter filter = selection->filter;

	filter.binary_id = binary->id;

	CLEANUP(audited_windows_clear) struct audited_windows rows = store_audit_windows(selection->store, &filter);
	vec_each(row, &rows)
		vec_push(&windows, { MAX(row->start_ns, 0), MAX(row->end_ns, 0), row->frequency_hz, row->samples,
				     row->branches });
	check_rate(&windows, findings);

	struct audited_day day;
	if (store_audit_days(selection->store, &filter, &day))
		finding_set_evidence(findings_add(findings, FINDING_TOTALS_MISMATCH, SEVERITY_ERROR,
						  "a day's samples do not add up to their stored total"),
				     "those of %.10s add up to %" PRIu64 ", and the total is %" PRIu64,
				     format_time(day.day * NS_PER_DAY).text, day.summed, day.stored);
}

/* Fails, with what is missing, if the instructions cannot be had. */
static int check_against_file(const struct selection *selection, const struct loaded *loaded,
			      const struct counts *addresses, struct count_list *blocks, struct findings *findings,
			      struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *opened = NULL;
	CLEANUP(program_clear) struct program program = { 0 };

	if (loaded->binary->kind != BINARY_FILE)
		return error_set(err, -ENOENT, "the kernel's code is not read");
	if (!loaded->file && files_open_binary(selection->query, loaded->binary, &opened, err) < 0)
		return err->code;
	if (program_init(&program, loaded->file ?: opened, loaded->layout, err) < 0)
		return err->code;
	check_code(&program, &loaded->profile, addresses, blocks, findings);
	return 0;
}

int check_binary(const struct selection *selection, const struct loaded *loaded, uint64_t max_count,
		 struct findings *findings, json_t **ret_summary, struct error *err)
{
	const struct stored_binary *binary = loaded->binary;
	const struct profile *profile = &loaded->profile;
	const bool has_ranges = profile->kinds[COUNT_RANGE].count;
	CLEANUP(counts_clear) struct counts addresses = profile_addresses(profile);
	CLEANUP(count_list_clear) struct count_list blocks = { 0 };
	const size_t first = findings->count;
	struct error missing;

	check_stored_counts(loaded->layout, profile, binary->totals, max_count, findings);
	check_history(selection, binary, findings);
	if (binary->kind == BINARY_FILE)
		check_addresses(loaded->layout, &addresses, findings);
	if (check_against_file(selection, loaded, &addresses, &blocks, findings, &missing) < 0)
		finding_set_evidence(findings_add(findings, FINDING_NOT_CHECKED, SEVERITY_NOTE,
						  "the addresses were not checked against the binary's instructions"),
				     "%s", missing.message);

	const bool has_blocks = blocks.counts.count;
	if (!has_blocks)
		count_list_add_counts(&blocks, loaded->layout, &profile->kinds[has_ranges ? COUNT_RANGE : COUNT_IP]);
	check_count_spread(&blocks, findings);
	for (size_t i = first; i < findings->count; i++)
		findings->items[i].binary = xstrdup(binary->path);
	if (store_check(selection->store, err) < 0)
		return err->code;
	if (ret_summary) {
		*ret_summary = json_count_summary(count_summary(&blocks));
		json_put(*ret_summary, "source", json_string(has_ranges ? "branches" : "ip"));
		json_put(*ret_summary, "unit",
			 json_string(has_blocks	  ? "blocks"
				     : has_ranges ? "ranges"
						  : "addresses"));
	}
	return 0;
}

static void check_selection(const struct selection *selection, struct findings *findings)
{
	const struct audited_losses row = store_audit_losses(selection->store, &selection->filter);
	uint64_t ranges = 0;
	uint64_t nameless = 0;

	vec_each(binary, &selection->binaries) {
		ranges = count_add(ranges, binary->totals[COUNT_RANGE]);
		if (binary->kind == BINARY_ANONYMOUS && !stored_binary_is_jit(binary))
			nameless = count_add(nameless, binary->totals[COUNT_IP]);
	}
	/* Losses are of all processes, so they are set against all that arrived. */
	check_losses(&(struct losses){ count_add(row.kept, row.filtered), row.lost, row.dropped, row.throttled },
		     findings);
	check_attribution(selection->basis.samples, nameless, selection->basis.samples_in[BINARY_UNMAPPED], findings);
	check_amount(selection->basis.samples, ranges, findings);
}

/* The binary that an export would take. Thin profiles of the libraries beside it are normal. */
static bool is_first_file(const struct selection *selection, const struct stored_binary *binary)
{
	vec_each(each, &selection->binaries)
		if (each->kind == BINARY_FILE && !streq(each->path, "[vdso]"))
			return each == binary;
	return false;
}

static int add_binary(const struct selection *selection, const struct stored_binary *binary, uint64_t max_count,
		      struct findings *findings, json_t *binaries, struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	json_t *summary = NULL;

	if (selection_load(selection, binary, &loaded, err) < 0 ||
	    check_binary(selection, &loaded, max_count, findings, &summary, err) < 0)
		return err->code;
	if (is_first_file(selection, binary))
		check_overlap(binary->path, &loaded.profile, findings);

	json_t *report = selection_describe(selection, binary);
	json_put(report, "summary", summary);
	json_array_append_new(binaries, report);
	return 0;
}

/* Code without a file has a total and no addresses. */
static void check_total_only(const struct stored_binary *binary, uint64_t max_count, struct findings *findings)
{
	CLEANUP(count_list_clear) struct count_list total = { 0 };

	count_list_begin(&total, binary->path);
	count_list_add(&total, binary->totals[COUNT_IP]);
	check_count_limits(&total, max_count, COUNT_MAX, findings);
}

int run_check(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	CLEANUP(findings_clear) struct findings findings = { 0 };
	json_auto_t *binaries = json_array();
	uint64_t max_count = COUNT_ABSURD;
	const char *allow = "";
	uint32_t allowed = 0;

	if (query_get_number(query, "max_count", 1, COUNT_MAX, &max_count, err) < 0 ||
	    query_get_text(query, "allow", &allow, err) < 0 || finding_parse_ids(allow, &allowed, err) < 0 ||
	    selection_resolve(query, result, &selection, err) < 0)
		return err->code;
	check_selection(&selection, &findings);
	current_builds_rank(query, &selection.filter, &selection.binaries);
	current_builds_drop_replaced(query, &selection.binaries);
	vec_each(binary, &selection.binaries) {
		if (binary->kind == BINARY_ANONYMOUS || binary->kind == BINARY_UNMAPPED)
			check_total_only(binary, max_count, &findings);
		else if (add_binary(&selection, binary, max_count, &findings, binaries, err) < 0)
			return err->code;
	}
	findings_report(&findings, allowed, false, result);
	json_object_set(result, "binaries", binaries);
	return 0;
}
