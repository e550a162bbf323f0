#include "worker/coverage/describe.h"

json_t *code_size_describe(struct code_size size)
{
	return json_pack("{so so}", "functions", json_count(size.functions), "bytes", json_count(size.bytes));
}

static json_t *describe_sums(const struct observed_sums *sums)
{
	return json_pack("{so? so? so so so so so}", "from_ns", sums->to_ns ? json_integer(sums->from_ns) : NULL,
			 "to_ns", sums->to_ns ? json_integer(sums->to_ns) : NULL, "watched_ns",
			 json_integer(sums->time.calendar_ns), "host_watched_ns", json_integer(sums->time.summed_ns),
			 "hosts", json_count(sums->hosts), "unwatched_hosts", json_count(sums->unwatched_hosts),
			 "samples", json_count(sums->samples));
}

static void put_blind_time(json_t *object, const struct coverage *coverage)
{
	const struct count_restart *restart = &coverage->observed.restart;
	json_t *blind = json_object();
	int64_t blind_ns = 0;

	for (unsigned cause = 0; cause < BLIND_CAUSES; cause++) {
		if (!blind_cause_name(cause))
			continue;

		CLEANUP(freep) char *key = xasprintf("%s_ns", blind_cause_name(cause));

		json_put(blind, key, json_integer(coverage->observed.blind_ns[cause]));
		blind_ns = time_add(blind_ns, coverage->observed.blind_ns[cause]);
	}
	json_put(object, "blind_ns", json_integer(blind_ns));
	json_put(object, "blind", blind);
	json_put(object, "restart",
		 !restart->time_ns
			 ? json_null()
			 : json_pack("{so ss so so so}", "time_ns", json_integer(restart->time_ns), "cause",
				     blind_cause_name(restart->cause), "host", json_text(restart->host), "path",
				     json_text(restart->path), "message", json_text(coverage->grounds.restart)));
}

json_t *observed_describe(const struct coverage *coverage)
{
	const struct observed *observed = &coverage->observed;
	json_t *object = describe_sums(&observed->sums), *copies = json_array();
	json_auto_t *builds = json_array();

	for (size_t i = 0; i < observed->copy_paths.count; i++)
		json_array_append_new(copies, json_pack("{so so}", "host", json_text(observed->copy_hosts.items[i]),
							"path", json_text(observed->copy_paths.items[i])));
	vec_each(build, &observed->builds) {
		json_t *entry =
			json_pack("{so so}", "path", json_text(build->path), "build_id", json_text(build->build_id));

		json_object_update_new(entry, describe_sums(&build->sums));
		json_array_append_new(builds, entry);
	}
	if (coverage->survey->needs_binary)
		json_put(object, "needs_binary", json_true());
	put_blind_time(object, coverage);
	json_object_update_new(object, json_pack("{so so sb sb sb so so sO*}", "starts", json_count(observed->starts),
						 "unwatched", json_texts(&observed->unwatched), "instrumented",
						 observed->instrumented, "has_symbols", coverage->survey->has_symbols,
						 "has_dwarf", coverage->survey->has_dwarf, "copies", copies, "caveats",
						 json_texts(&observed->caveats), "builds",
						 observed->builds.count ? builds : NULL));
	return object;
}

static json_t *describe_parts(const struct coverage *coverage, uint32_t leader)
{
	json_t *parts = json_array();

	for (uint32_t at = leader; at != SURVEY_NONE; at = coverage->next_part[at]) {
		const struct surveyed_function *part = &coverage->survey->functions.items[at];

		json_array_append_new(
			parts, json_pack("{so so so}", "symbol", json_text(survey_string(coverage->survey, part->name)),
					 "address", json_address(part->vaddr), "size", json_count(part->size)));
	}
	return parts;
}

static void put_evidence(json_t *object, const struct verdict *verdict)
{
	static const struct {
		uint8_t kind;
		const char *name;
	} kinds[] = {
		{ MARK_SAMPLE, "sample" },
		{ MARK_BRANCH, "branch" },
		{ MARK_PROBE, "probe" },
		{ MARK_INSTRUMENTATION, "instrumentation" },
	};
	json_t *evidence = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (verdict->kinds & kinds[i].kind)
			json_array_append_new(evidence, json_string_nocheck(kinds[i].name));
	json_put(object, "evidence", evidence);
	json_put(object, "first_ns", json_integer(verdict->first_ns));
	json_put(object, "last_ns", json_integer(verdict->last_ns));
	json_put(object, "samples", json_count(verdict->samples));
}

json_t *verdict_describe(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct surveyed_function *function = verdict->function;
	const char *symbol = survey_string(coverage->survey, function->name);
	CLEANUP(freep) char *name = verdict_name(coverage, verdict);
	CLEANUP(strings_clear) struct strings aliases = verdict_aliases(coverage, verdict);
	json_t *object = json_object();

	json_put(object, "name", json_text(name));
	if (*symbol && !streq(symbol, name))
		json_put(object, "symbol", json_text(symbol));
	json_put(object, "address", json_address(verdict->address));
	json_put(object, "size", json_count(verdict->size));
	json_put(object, "state", json_string_nocheck(coverage_state_name(verdict->state)));
	if (function->file)
		json_put(object, "file", json_text(verdict_file(coverage, verdict)));
	if (function->line)
		json_put(object, "line", json_count(function->line));
	if (function->last_line)
		json_put(object, "last_line", json_count(function->last_line));
	if (aliases.count)
		json_put(object, "aliases", json_texts(&aliases));
	if (coverage->next_part[function->leader] != SURVEY_NONE)
		json_put(object, "parts", describe_parts(coverage, function->leader));
	if (verdict->state == COVERAGE_EXECUTED)
		put_evidence(object, verdict);
	else if (verdict->kinds)
		json_put(object, "last_ns", json_integer(verdict->last_ns));
	if (verdict_is_startup_only(verdict))
		json_put(object, "startup_only", json_true());
	if (verdict->state == COVERAGE_NEVER_ENTERED || verdict->state == COVERAGE_INLINED) {
		json_put(object, "watched_ns", json_integer(verdict->watched_ns));
		json_put(object, "host_watched_ns", json_integer(verdict->host_watched_ns));
		json_put(object, "watched_runs", json_count(verdict->watched_runs));
	}
	if (verdict->machine_code_only)
		json_put(object, "inlining_unknown", json_true());
	if (function->flags & SURVEYED_ONLY_INLINED)
		json_put(object, "only_inlined", json_true());
	if (!verdict_has_source(verdict))
		json_put(object, "no_source", json_true());
	if (verdict->reason)
		json_put(object, "reason", json_string_nocheck(verdict->reason));
	if (verdict->state == COVERAGE_INLINED)
		json_put(object, "maybe", json_boolean(verdict->maybe));
	return object;
}
