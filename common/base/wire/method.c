#include "common/base/wire/method.h"

#define SELECTOR_PARAMS "pid no_children binary unit cgroup comm container image pod namespace host since until event"

const struct method methods[METHODS] = {
	[METHOD_ADD_SYMBOLS] = { "add_symbols", RIGHT_CHANGE, "inputs from user identity build_id", EDITS_DATABASE },
	[METHOD_ANNOTATE] = { "annotate", RIGHT_QUERY, "function drift limit min_count", TAKES_SELECTOR | SHOWS_CODE },
	[METHOD_BINARIES] = { "binaries", RIGHT_QUERY, "limit", TAKES_SELECTOR },
	[METHOD_CHECK] = { "check", RIGHT_QUERY, "allow max_count", TAKES_SELECTOR },
	[METHOD_COVERAGE] = { "coverage", RIGHT_QUERY, "state limit cold_threshold summary blocks source format",
			      TAKES_SELECTOR | NEEDS_RUNNING },
	[METHOD_BOOST] = { "boost", RIGHT_CHANGE, "frequency_hz duration" },
	[METHOD_DEADCODE] = { "deadcode", RIGHT_QUERY,
			      "source_root only once "
			      "check_diff fail_on_new fail_blind "
			      "min_watched include_unseen others one_build ignore baseline fail_over limit format "
			      "why region_limit watched_only landmarks",
			      TAKES_SELECTOR | NEEDS_RUNNING | NEEDS_FINDINGS },
	[METHOD_DENSITY] = { "density", RIGHT_QUERY, "metric cutoff threshold limit contexts", TAKES_SELECTOR },
	[METHOD_DOCTOR] = { "doctor", RIGHT_QUERY, "" },
	[METHOD_EXPORT] = { "export", RIGHT_QUERY, "format output force no_stacks estimate contexts", TAKES_SELECTOR },
	[METHOD_FINISH] = { "finish", RIGHT_CHANGE, "" },
	[METHOD_FORGET] = { "forget", RIGHT_CHANGE, "path force", EDITS_DATABASE },
	[METHOD_HEATMAP] = { "heatmap", RIGHT_QUERY,
			     "block_size min_address max_address function single packed stored columns rows line_size "
			     "margins never_ran",
			     TAKES_SELECTOR | WARMS_HEAP },
	[METHOD_PAGE] = { "page", RIGHT_QUERY, "packed", TAKES_SELECTOR | WARMS_HEAP },
	[METHOD_HOSTS] = { "hosts", RIGHT_QUERY, "" },
	[METHOD_IMPORT] = { "import", RIGHT_CHANGE, "inputs named symfs force max_count ran_for_ns",
			    WARMS_HEAP | EDITS_DATABASE },
	[METHOD_OUTBOX] = { "outbox", RIGHT_QUERY, "binary host since from" },
	[METHOD_PACK] = { "pack", RIGHT_QUERY, "binary host since from before known bytes" },
	[METHOD_MERGE] = { "merge", RIGHT_CHANGE, "inputs", EDITS_DATABASE },
	[METHOD_PROCESSES] = { "processes", RIGHT_QUERY, "limit", TAKES_SELECTOR },
	[METHOD_SNAPSHOT] = { "snapshot", RIGHT_QUERY, "binary host event since until" },
	[METHOD_STACKS] = { "stacks", RIGHT_QUERY, "function thread inlined folded limit min_ppm", TAKES_SELECTOR },
	[METHOD_STATUS] = { "status", RIGHT_QUERY, "", .lane = LANE_STATUS },
	[METHOD_SYMBOLS] = { "symbols", RIGHT_QUERY, "" },
	[METHOD_TOP] = { "top", RIGHT_QUERY, "limit by inclusive over_time", TAKES_SELECTOR | WARMS_HEAP },
	[METHOD_DIFF] = { "diff", RIGHT_QUERY, "base limit per fail_over binary_only tree", TAKES_SELECTOR },
	[METHOD_UNWATCH] = { "unwatch", RIGHT_CHANGE, "path target rearm resume unprotected lines", NEEDS_WATCHES,
			     LANE_WATCH },
	[METHOD_WATCH] = { "watch", RIGHT_CHANGE, "dry_run path target rearm resume unprotected lines", NEEDS_WATCHES,
			   LANE_WATCH },
	[METHOD_WATCHES] = { "watches", RIGHT_QUERY, "path target rearm resume unprotected lines", NEEDS_WATCHES,
			     LANE_STATUS },
	[METHOD_CHECK_FILES] = { "check_files", RIGHT_INTERNAL, "inputs allow max_count" },
	[METHOD_IDENTIFY] = { "identify", RIGHT_INTERNAL, "kernel_slide member_start member_size" },
	[METHOD_MIGRATE] = { "migrate", RIGHT_INTERNAL, "" },
	[METHOD_NAME_JIT] = { "name_jit", RIGHT_INTERNAL, "late_slots" },
	[METHOD_PLAN_PROBES] = { "plan_probes", RIGHT_INTERNAL, "identity owner_uid host_id lines" },
	[METHOD_PULL] = { "pull", RIGHT_INTERNAL, "" },
	[METHOD_SAMPLE_EVIDENCE] = { "sample_evidence", RIGHT_INTERNAL, "" },
	[METHOD_UNWIND_TABLE] = { "unwind_table", RIGHT_INTERNAL, "" },
};

enum method_id method_find(const char *name)
{
	enum method_id id = 0;

	while (id < METHODS && !streq(methods[id].name, name))
		id++;
	return id;
}

static bool has_word(const char *words, const char *word)
{
	for (size_t length; *words; words += length + strspn(words + length, " ")) {
		length = strcspn(words, " ");
		if (length == strlen(word) && strncmp(words, word, length) == 0)
			return true;
	}
	return false;
}

int method_check_params(const struct method *method, const json_t *params, struct error *err)
{
	const char *selector = method->flags & TAKES_SELECTOR ? SELECTOR_PARAMS " " : "", *name;
	json_t *value;

	json_object_foreach((json_t *)params, name, value)
		if (!has_word(method->params, name) && !has_word(selector, name))
			return error_set(err, -EUSAGE, "%s has no parameter '%s'; it takes: %s%s", method->name, name,
					 selector, *selector || *method->params ? method->params : "none");
	return 0;
}
