#include "analysis/check/findings.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/text/typed_list.h"

#define REMEDY_DAMAGED "leave the damaged data out with --since and --until, or import into a new database without it"
#define REMEDY_DAMAGED_FILE                                                                                            \
	"do not build with this file: profile again, or merge again without the run that holds the count"
#define REMEDY_WRONG_BINARY                                                                                            \
	"the profile is probably of another build: import it with --binary naming the file that really ran"

static const struct {
	const char *name, *remedy;
} kinds[FINDING_IDS] = {
	[FINDING_ABSURD_COUNT] = { "absurd-count", REMEDY_DAMAGED "; if the count is real, raise --max-count" },
	[FINDING_SATURATED_COUNT] = { "saturated-count", REMEDY_DAMAGED },
	[FINDING_IMPOSSIBLE_RATE] = { "impossible-rate", REMEDY_DAMAGED },
	[FINDING_TOTALS_MISMATCH] = { "totals-mismatch", REMEDY_DAMAGED },
	[FINDING_DOMINANT_BLOCK] = { "dominant-block",
				     "if the program is one tight loop, pass --allow dominant-block; otherwise profile "
				     "a more typical workload, since a compiler would take all other code for cold" },
	[FINDING_OUTSIDE_CODE] = { "outside-code", REMEDY_WRONG_BINARY },
	[FINDING_OFF_INSTRUCTION] = { "off-instruction", REMEDY_WRONG_BINARY },
	[FINDING_RANGE_CROSSES_JUMP] = { "range-crosses-jump",
					 REMEDY_WRONG_BINARY ", and record every kind of branch (perf record -j any)" },
	[FINDING_FLOW_IMBALANCE] = { "flow-imbalance", "record every kind of branch (perf record -j any), and import "
						       "all of the records" },
	[FINDING_LOST_SAMPLES] = { "lost-samples", "sample at a lower frequency, or with larger buffers" },
	[FINDING_THROTTLED] = { "throttled",
				"sample at a lower frequency, or raise kernel.perf_event_max_sample_rate" },
	[FINDING_UNATTRIBUTED_SAMPLES] = { "unattributed-samples",
					   "JIT code cannot be attributed; for other code, record with the mappings "
					   "(perf script --show-mmap-events) or import with the right --binary" },
	[FINDING_FEW_SAMPLES] = { "few-samples", "sample for longer or at a higher frequency, or widen --since" },
	[FINDING_NOT_CHECKED] = { "not-checked", "supply what the evidence says is missing, if these checks matter" },
};

const char *finding_name(enum finding_id id)
{
	return kinds[id].name;
}

const char *finding_remedy(enum finding_id id, bool in_file)
{
	if (in_file && id == FINDING_ABSURD_COUNT)
		return REMEDY_DAMAGED_FILE "; if it is real, raise --max-count";
	return in_file && id == FINDING_SATURATED_COUNT ? REMEDY_DAMAGED_FILE : kinds[id].remedy;
}

void findings_clear(struct findings *findings)
{
	vec_each(finding, findings) {
		free(finding->message);
		free(finding->evidence);
		free(finding->binary);
		free(finding->function);
	}
	vec_clear(findings);
}

struct finding *findings_add(struct findings *findings, enum finding_id id, enum severity severity, const char *format,
			     ...)
{
	va_list arguments;

	va_start(arguments, format);
	vec_push(findings, { id, severity, xvasprintf(format, arguments), xstrdup("") });
	va_end(arguments);
	return vec_last(findings);
}

void finding_set_evidence(struct finding *finding, const char *format, ...)
{
	char *before = finding->evidence; /* may be among the arguments */
	va_list arguments;

	va_start(arguments, format);
	finding->evidence = xvasprintf(format, arguments);
	va_end(arguments);
	free(before);
}

void finding_set_place(struct finding *finding, const char *function, const uint64_t *address)
{
	if (address) {
		finding->has_address = true;
		finding->address = *address;
		text_append(&finding->evidence, " at %s", format_address(*address).text);
	}
	if (function) {
		finding->function = xstrdup(function);
		text_append(&finding->evidence, " in %s", function);
	}
}

const struct finding *findings_first_error(const struct findings *findings, uint32_t allowed)
{
	vec_each(finding, findings)
		if (finding->severity == SEVERITY_ERROR && !(allowed >> finding->id & 1))
			return finding;
	return NULL;
}

static int parse_id(const char *word, struct error *err)
{
	struct suggestion suggestion = { .typed = word };
	CLEANUP(freep) char *all = NULL;

	for (int id = 0; id < FINDING_IDS; id++) {
		if (streq(word, kinds[id].name))
			return id;
		suggestion_offer(&suggestion, kinds[id].name);
		text_append(&all, "%s%s", id ? ", " : "", kinds[id].name);
	}
	if (suggestion.best)
		return error_set(err, -EUSAGE, "there is no finding '%s'; did you mean '%s'?", word, suggestion.best);
	return error_set(err, -EUSAGE, "there is no finding '%.100s'; --allow takes: %s", word, all);
}

int finding_parse_ids(const char *list, uint32_t *ret, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };
	uint32_t set = 0;

	if (typed_list_split(list, &words, err) < 0)
		return error_prefix(err, "allow");
	vec_each(word, &words) {
		int id = parse_id(*word, err);

		if (id < 0)
			return id;
		set |= UINT32_C(1) << id;
	}
	*ret = set;
	return 0;
}
