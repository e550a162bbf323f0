#include "client/deadcode/review.h"

#include "client/deadcode/baseline.h"
#include "client/deadcode/groups.h"
#include "client/render/labels.h"
#include "common/base/text/quantity.h"

void review_clear(struct review *review)
{
	ignore_list_clear(&review->ignore);
	json_decref(TAKE(review->baseline));
}

static json_t *amount_new(void)
{
	return json_pack("{sisi}", "functions", 0, "bytes", 0);
}

static json_t *keep_unignored(struct review *review, const json_t *functions, json_t *ignored)
{
	json_t *kept = json_array(), *function;
	size_t i;

	json_array_foreach(functions, i, function)
		json_array_append(ignore_list_matches(&review->ignore, function) ? ignored : kept, function);
	return kept;
}

/* A file with a function that is to stay cannot go as a whole. */
static void drop_silent_files(json_t *binary, const json_t *ignored)
{
	json_t *silent = json_object_get(binary, "silent_files"), *item;
	json_auto_t *spared = json_object(), *kept = json_array();
	size_t i;

	json_array_foreach(ignored, i, item)
		json_put(spared, json_get_text(item, "file"), json_true());
	json_array_foreach(silent, i, item)
		if (json_is_string(item) && !json_object_get(spared, json_string_value(item)))
			json_array_append(kept, item);
	if (json_is_array(silent))
		json_put(binary, "silent_files", TAKE(kept));
}

/* Returns the amount of what is left of a list that counts for no gate. */
static json_t *review_apart(struct review *review, json_t *binary, const char *key)
{
	json_auto_t *ignored = json_array();
	json_t *kept = keep_unignored(review, json_object_get(binary, key), ignored), *amount = amount_new(), *function;
	size_t i;

	json_put(binary, key, kept);
	json_array_foreach(kept, i, function)
		deadcode_count(amount, function);
	return amount;
}

/* Debug information is not asked for on behalf of functions that are to stay in any case. */
static void excuse_ignored(json_t *binary)
{
	if (streq(json_get_text(json_object_get(binary, "evidence"), "status"), "no-debug-info") &&
	    !json_array_size(json_object_get(binary, "inlining_unknown")))
		json_put(binary, "evidence",
			 json_pack("{sssisn}", "status", "sufficient", "remaining_ns", 0, "message"));
}

static void review_binary(struct review *review, json_t *binary, json_t *all_dead)
{
	json_auto_t *ignored = json_array();
	json_t *functions = keep_unignored(review, json_object_get(binary, "functions"), ignored), *function;
	json_t *dead = amount_new(), *weak = amount_new(), *left_out = amount_new();
	size_t i;

	json_put(binary, "functions", functions);
	drop_silent_files(binary, ignored);
	json_array_foreach(ignored, i, function) {
		deadcode_count(left_out, function);
		json_put(function, "ignored", json_true());
		json_array_append(json_object_get(binary, "others"), function);
	}
	json_array_foreach(functions, i, function) {
		deadcode_count(json_get_bool(function, "weak") ? weak : dead, function);
		if (!json_get_bool(function, "weak"))
			deadcode_count(all_dead, function);
	}
	json_put(binary, "totals", json_pack("{sososo}", "dead", dead, "weak", weak, "ignored", left_out));
	for (const char *const *key =
		     (const char *const[]){ "maybe_inlined", "inlining_unknown", "used_elsewhere", NULL };
	     *key; key++)
		json_put(json_object_get(binary, "totals"), *key, review_apart(review, binary, *key));
	excuse_ignored(binary);
	json_put(binary, "groups", deadcode_groups(functions));
}

/* A process maps many libraries that nobody meant to watch. They are named, and fail nothing if another has evidence.
 */
static bool is_bystander(const json_t *binary)
{
	return !json_get_bool(binary, "executable") &&
	       streq(json_get_text(json_object_get(binary, "evidence"), "status"), "not-watched");
}

/* Returns whether it suffices. */
static bool tell_evidence(const json_t *report, json_t *news)
{
	const json_t *binaries = json_object_get(report, "binaries");
	bool all_bystanders = true;
	size_t i, told = json_array_size(news);
	json_t *binary;

	if (json_object_get(report, "unmatched"))
		json_array_append_new(news, json_textf("Nothing is selected: %s.", json_get_text(report, "unmatched")));
	if (!json_array_size(binaries))
		json_array_append_new(news, json_text("There is no evidence to report on. Run `profctl watch PATH`, "
						      "restart the program, and let it run for --min-watched."));
	json_array_foreach(binaries, i, binary)
		all_bystanders &= is_bystander(binary);
	json_array_foreach(binaries, i, binary)
		if (!deadcode_has_evidence(binary) && (all_bystanders || !is_bystander(binary)))
			json_array_append_new(
				news, json_textf("No evidence for %s. %s", json_get_text(binary, "path"),
						 json_get_text(json_object_get(binary, "evidence"), "message")));
	return json_array_size(news) == told;
}

static void tell_findings(const json_t *binary, json_t *news)
{
	const json_t *changes = json_object_get(binary, "changes"), *totals = json_object_get(binary, "totals");
	const json_t *dead = json_object_get(totals, "dead");
	const char *path = json_get_text(binary, "path");
	uint64_t added = json_get_count(changes, "new"), count = json_get_count(dead, "functions");
	size_t revived = json_array_size(json_object_get(changes, "revived"));
	size_t gone = json_array_size(json_object_get(changes, "gone"));

	if (added || revived || gone)
		json_array_append_new(news, json_textf("%s since the baseline: %s new, %s back to life, %s gone.", path,
						       format_count(added).text, format_count(revived).text,
						       format_count(gone).text));
	else if (!changes && count)
		json_array_append_new(news, json_textf("%s: %s never entered in %s function%s.", path,
						       size_label(dead, "bytes").text, format_count(count).text,
						       count == 1 ? "" : "s"));
	else if (!changes && json_get_count(json_object_get(totals, "weak"), "functions"))
		json_array_append_new(news, json_textf("%s has functions that were not seen to run.", path));
}

static void put_gate(const struct review *review, json_t *report)
{
	uint64_t bytes = json_get_count(json_object_get(report, "dead"), "bytes"), limit = review->fail_over_bytes;
	bool sufficient = json_get_bool(report, "sufficient");
	json_t *news = json_object_get(report, "news");

	if (bytes > limit)
		json_array_append_new(news, json_textf("The gate fails: %s bytes were never entered, and --fail-over "
						       "allows %s.",
						       format_count(bytes).text, format_count(limit).text));
	else if (!sufficient)
		json_array_append_new(news, json_text("The gate fails for want of evidence."));
	json_put(report, "gate",
		 json_pack("{sosb}", "bytes", json_count(limit), "holds", sufficient && bytes <= limit));
}

void review_report(struct review *review, json_t *report)
{
	json_t *binaries = json_object_get(report, "binaries"), *dead = amount_new(), *news = json_array(), *item;
	size_t i;

	json_array_foreach(binaries, i, item)
		review_binary(review, item, dead);

	bool sufficient = tell_evidence(report, news);

	if (review->baseline)
		baseline_compare(review->baseline, report);
	json_array_foreach(binaries, i, item)
		tell_findings(item, news);
	json_array_foreach(json_object_get(report, "missing"), i, item)
		json_array_append_new(
			news, json_textf("%s is in the baseline, but not in this report.", json_string_value(item)));
	json_put(report, "dead", dead);
	json_put(report, "sufficient", json_boolean(sufficient));
	/* Without evidence there was nothing to match, which is no fault of the patterns. */
	json_put(report, "unused_patterns", sufficient ? ignore_list_unused(&review->ignore) : json_array());
	json_put(report, "news", news);
	if (review->gated)
		put_gate(review, report);
}
