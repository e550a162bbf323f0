#include "analysis/check/addresses.h"

#include <inttypes.h>

#include "common/base/text/quantity.h"

#define ERROR_PERCENT 5
#define ERROR_MIN_COUNT 10
#define WARNING_PERCENT 0.5

static const char *const kind_names[COUNT_KINDS] = {
	[COUNT_IP] = "samples",
	[COUNT_RANGE] = "ranges",
	[COUNT_BRANCH] = "branches",
	[COUNT_STACK_END] = "ends of branch stacks",
	[COUNT_FALSE_RANGE] = "false ranges",
};

/* Of a branch that comes from another binary, only the target is known. */
static uint64_t address_of(const struct count *count)
{
	return count->from == ADDRESS_FOREIGN ? count->to : count->from;
}

void count_list_add_counts(struct count_list *list, const struct layout *layout, const struct counts *counts)
{
	const struct function *current = NULL;

	vec_each(count, counts) {
		const struct function *function = layout_find_function(layout, address_of(count));

		if (count == counts->items || function != current) {
			CLEANUP(freep) char *name = function ? layout_function_label(layout, function) : NULL;

			count_list_begin(list, name);
			current = function;
		}
		count_list_add_at(list, count->count, address_of(count));
	}
}

struct counts profile_addresses(const struct profile *profile)
{
	struct counts addresses = { 0 };

	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
		vec_each(count, &profile->kinds[kind]) {
			if (count->from != ADDRESS_FOREIGN)
				vec_push(&addresses, { .from = count->from, .count = count->count });
			if (count_kind_has_pairs(kind) && count->to != ADDRESS_FOREIGN)
				vec_push(&addresses, { .from = count->to, .count = count->count });
		}
	counts_normalize(&addresses);
	return addresses;
}

void finding_locate(struct finding *finding, const struct layout *layout, uint64_t vaddr)
{
	const struct function *function = layout_find_function(layout, vaddr);
	CLEANUP(freep) char *name = function ? layout_function_label(layout, function) : NULL;

	finding_set_place(finding, name, &vaddr);
}

void offences_report(const struct offences *offences, enum finding_id id, const char *what, const struct layout *layout,
		     struct findings *findings)
{
	if (!offences->worst.count)
		return;

	const double percent = 100 * offences->broken / offences->checked;
	enum severity severity = percent >= WARNING_PERCENT ? SEVERITY_WARNING : SEVERITY_NOTE;

	if (percent >= ERROR_PERCENT && offences->broken >= ERROR_MIN_COUNT)
		severity = SEVERITY_ERROR;

	struct finding *finding = findings_add(findings, id, severity, "%.3g%% of %s", percent, what);
	finding_set_evidence(finding, "the worst has a count of %" PRIu64, offences->worst.count);
	if (offences->worst.to)
		finding_set_evidence(finding, "%s, ends at %s and starts", finding->evidence,
				     format_address(offences->worst.to).text);
	finding_locate(finding, layout, offences->worst.from);
}

void check_addresses(const struct layout *layout, const struct counts *addresses, struct findings *findings)
{
	struct offences outside = { 0 };

	if (!layout->segments.count)
		return;
	vec_each(address, addresses)
		offences_add(&outside, address, !layout_code_end(layout, address->from));
	offences_report(&outside, FINDING_OUTSIDE_CODE, "the addresses lie outside the binary's code", layout,
			findings);
}

static void check_total(const struct counts *counts, enum count_kind kind, uint64_t stored, bool has_saturated_count,
			struct findings *findings)
{
	const uint64_t sum = counts_total(counts);

	if (sum != stored)
		finding_set_evidence(findings_add(findings, FINDING_TOTALS_MISMATCH, SEVERITY_ERROR,
						  "the %s do not add up to their stored total", kind_names[kind]),
				     "they add up to %" PRIu64 ", and the total is %" PRIu64, sum, stored);
	else if (sum == COUNT_MAX && !has_saturated_count)
		finding_set_evidence(
			findings_add(findings, FINDING_SATURATED_COUNT, SEVERITY_ERROR,
				     "the total of the %s has reached the largest value that can be stored",
				     kind_names[kind]),
			"the total is %" PRIu64, sum);
}

static void check_mispredictions(const struct layout *layout, const struct counts *branches, struct findings *findings)
{
	vec_each(branch, branches) {
		if (branch->mispredicts <= branch->count)
			continue;

		struct finding *finding = findings_add(findings, FINDING_TOTALS_MISMATCH, SEVERITY_ERROR,
						       "a branch was mispredicted more often than it was taken");
		finding_set_evidence(finding, "%" PRIu64 " mispredictions against a count of %" PRIu64,
				     branch->mispredicts, branch->count);
		finding_locate(finding, layout, address_of(branch));
		return;
	}
}

void check_stored_counts(const struct layout *layout, const struct profile *profile, const uint64_t *totals,
			 uint64_t max_count, struct findings *findings)
{
	CLEANUP(count_list_clear) struct count_list suspects = { 0 };

	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++) {
		/* Naming every function would cost more than all the rest. */
		CLEANUP(counts_clear) struct counts large = { 0 };
		bool saturated = false;

		vec_each(count, &profile->kinds[kind]) {
			saturated |= count->count == COUNT_MAX;
			if (count->count > max_count || count->count == COUNT_MAX)
				vec_push(&large, *count);
		}
		count_list_add_counts(&suspects, layout, &large);
		if (kind == COUNT_IP || !profile->samples_only)
			check_total(&profile->kinds[kind], kind, totals[kind], saturated, findings);
	}
	check_count_limits(&suspects, max_count, COUNT_MAX, findings);
	check_mispredictions(layout, &profile->kinds[COUNT_BRANCH], findings);
}
