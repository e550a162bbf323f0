/* The count checks and the summary for LLVM profiles, which the client serves. It reads no database. */
#include <inttypes.h>

#include "analysis/check/counts.h"
#include "collector/import/llvm/profile.h"
#include "common/model/profile.h"
#include "worker/check/check.h"
#include "worker/files.h"

/* llvm-profdata stops adding here, and keeps the two values above as markers. */
#define LLVM_CEILING (UINT64_MAX - 2)

struct largest {
	uint64_t count;
	const char *what;
	const struct llvm_function *function;
};

/* `others` takes the counts that are no block's, and `largest` the first of the largest among them. */
static void add_other(struct count_list *others, struct largest *largest, struct largest other)
{
	count_list_add(others, other.count);
	if (other.count > largest->count)
		*largest = other;
}

static void list_blocks(const struct llvm_profile *profile, struct count_list *list)
{
	vec_each(function, &profile->functions) {
		count_list_begin(list, function->name);
		for (size_t i = 0; i < function->count; i++)
			count_list_add(list, profile->counts.items[function->first + i]);
	}
}

/* Looks at every count of the file, be it a block's or not, and says which kind the worst is. */
static void check_limits(const struct llvm_profile *profile, uint64_t max_count, struct findings *findings)
{
	const bool sampled = profile->kind == LLVM_PROFILE_SAMPLE;
	CLEANUP(count_list_clear) struct count_list all = { 0 };
	struct largest largest = { 0 };
	const size_t first = findings->count;

	count_list_begin(&all, NULL);
	vec_each(function, &profile->functions) {
		const uint64_t before = largest.count;

		for (size_t i = 0; i < function->count; i++)
			add_other(&all, &largest,
				  (struct largest){ profile->counts.items[function->first + i],
						    sampled ? "a line's count" : "a counter", function });
		add_other(&all, &largest, (struct largest){ function->head, "the head count", function });
		add_other(&all, &largest,
			  (struct largest){ function->max_target,
					    sampled ? "a call target's count" : "a profiled value's count", function });
		/* A total is weighted by bytes, so --max-count is no measure for it, and it repeats an absurd line. */
		if (function->total > MAX(max_count, COUNT_ABSURD) &&
		    (largest.count == before || largest.count <= max_count))
			add_other(&all, &largest, (struct largest){ function->total, "a total", function });
	}
	check_count_limits(&all, max_count, LLVM_CEILING, findings);
	for (size_t i = first; largest.function && i < findings->count; i++) {
		finding_set_evidence(&findings->items[i], "%s is %" PRIu64, largest.what, largest.count);
		finding_set_place(&findings->items[i], largest.function->name, NULL);
	}
}

static json_t *summarize(const struct llvm_profile *profile, const struct count_list *blocks)
{
	struct count_summary summary = count_summary(blocks);

	/* A sample profile has no entry counter, so LLVM shows the largest head count, and nothing for the rest. */
	if (profile->kind == LLVM_PROFILE_SAMPLE) {
		summary.max_function_count = summary.max_internal_count = 0;
		vec_each(function, &profile->functions)
			summary.max_function_count = MAX(summary.max_function_count, function->head);
	}
	return json_count_summary(summary);
}

static void check_profile(const struct llvm_profile *profile, uint64_t max_count, struct findings *findings,
			  json_t *report)
{
	CLEANUP(count_list_clear) struct count_list blocks = { 0 };

	check_limits(profile, max_count, findings);
	list_blocks(profile, &blocks);
	check_count_spread(&blocks, findings);
	if (profile->byte_coverage || !profile->functions.count)
		finding_set_evidence(
			findings_add(findings, FINDING_NOT_CHECKED, SEVERITY_NOTE, "there are no counts to check"),
			"%s",
			profile->functions.count ? "the profile holds only whether code ran"
						 : "the profile has no functions");
	json_put(report, "format", json_text(llvm_profile_format(profile)));
	json_put(report, "coverage", json_boolean(profile->byte_coverage));
	json_put(report, "build_ids", json_texts(&profile->build_ids));
	json_put(report, "summary", summarize(profile, &blocks));
}

static int read_input(const struct offer *offer, const char *name, struct llvm_profile *profile, struct error *err)
{
	if (json_get_bool(offer->reply, "directory"))
		return error_set(err, -EISDIR, "%s is a directory; name the profiles in it", name);
	if (!offer->fds.count)
		return error_set(err, -ENOENT, "%s", json_get_text(offer->reply, "error"));

	int r = llvm_profile_read(profile, offer->fds.items[0], err);
	if (r == -EMEDIUMTYPE)
		return error_set(
			err, r,
			"%s is not an LLVM profile (.profraw, instrumentation text or sample text); to check a "
			"recording, import it first, and give a database as --db FILE",
			name);
	return r < 0 ? error_prefix(err, "%s", name) : 0;
}

/* A file that cannot be read gets an `error`, so that it does not hide what is wrong with the others. */
static int check_input(struct query *query, uint64_t number, uint64_t max_count, struct findings *findings,
		       json_t *report, struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer =
		files_ask(&query->client, json_pack("{ss sI}", "want", "input", "number", (json_int_t)number));
	CLEANUP(llvm_profile_clear) struct llvm_profile profile = { 0 };
	const char *name = json_get_text(offer.reply, "name");
	const size_t first = findings->count;

	if (!*name)
		return error_set(err, -ENOENT, "check gets its files from profctl");
	json_put(report, "name", json_text(name));
	if (read_input(&offer, name, &profile, err) < 0) {
		json_put(report, "error", json_text(err->message));
		return 0;
	}
	check_profile(&profile, max_count, findings, report);
	for (size_t i = first; i < findings->count; i++)
		findings->items[i].binary = xstrdup(name);
	return 0;
}

int run_check_files(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(findings_clear) struct findings findings = { 0 };
	json_auto_t *reports = json_array();
	uint64_t max_count = COUNT_ABSURD, inputs = 1;
	const char *allow = "";
	uint32_t allowed = 0;

	if (query_get_number(query, "max_count", 1, COUNT_MAX, &max_count, err) < 0 ||
	    query_get_number(query, "inputs", 1, MAX_INPUTS, &inputs, err) < 0 ||
	    query_get_text(query, "allow", &allow, err) < 0 || finding_parse_ids(allow, &allowed, err) < 0)
		return err->code;
	for (uint64_t number = 0; number < inputs; number++) {
		json_t *report = json_object();

		json_array_append_new(reports, report);
		if (check_input(query, number, max_count, &findings, report, err) < 0)
			return err->code;
	}
	findings_report(&findings, allowed, true, result);
	json_object_set(result, "files", reports);
	return 0;
}
