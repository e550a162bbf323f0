#include "analysis/check/counts.h"

#include <inttypes.h>

/* A block dwarfs the profile if it has this many times the count of all others, and too much for that to be chance. */
#define DOMINANT_RATIO 1000
#define DOMINANT_MIN_COUNT 10000
#define MILLION 1000000

static const uint32_t cutoffs[SUMMARY_CUTOFFS] = { 10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
						   800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999 };

DEFINE_VEC(numbers, uint64_t)

void count_list_begin(struct count_list *list, const char *name)
{
	vec_push(&list->functions, { name ? xstrdup(name) : NULL, list->counts.count });
}

void count_list_add(struct count_list *list, uint64_t count)
{
	vec_push(&list->counts, count);
}

void count_list_add_at(struct count_list *list, uint64_t count, uint64_t address)
{
	count_list_add(list, count);
	vec_push(&list->addresses, address);
}

void count_list_clear(struct count_list *list)
{
	vec_each(function, &list->functions)
		free(function->name);
	vec_clear(&list->functions);
	vec_clear(&list->counts);
	vec_clear(&list->addresses);
}

struct decimal format_wide(wide_count value)
{
	struct decimal out = { 0 };
	size_t length = 1;

	for (wide_count rest = value; rest >= 10; rest /= 10)
		length++;
	for (; length; value /= 10)
		out.text[--length] = (char)('0' + (int)(value % 10));
	return out;
}

static wide_count total_of(const struct count_list *list)
{
	wide_count total = 0;

	vec_each(count, &list->counts)
		total += *count;
	return total;
}

/* The list is not empty. */
static size_t position_of_largest(const struct count_list *list)
{
	size_t largest = 0;

	for (size_t i = 1; i < list->counts.count; i++)
		if (list->counts.items[i] > list->counts.items[largest])
			largest = i;
	return largest;
}

static void point_at(struct finding *finding, const struct count_list *list, size_t position)
{
	const struct counted_function *function =
		&list->functions.items[vec_upper_bound(&list->functions, first, position) - 1];

	finding_set_evidence(finding, "the count is %" PRIu64, list->counts.items[position]);
	if (!list->addresses.count)
		finding_set_evidence(finding, "%s at counter %zu", finding->evidence, position - function->first);
	finding_set_place(finding, function->name, list->addresses.count ? &list->addresses.items[position] : NULL);
}

void check_count_limits(const struct count_list *list, uint64_t max_count, uint64_t ceiling, struct findings *findings)
{
	size_t absurd = 0, saturated = 0;

	vec_each(count, &list->counts) {
		absurd += *count > max_count;
		saturated += *count >= ceiling;
	}
	if (absurd)
		point_at(findings_add(findings, FINDING_ABSURD_COUNT, SEVERITY_ERROR, "%zu %s above %" PRIu64, absurd,
				      absurd == 1 ? "count is" : "counts are", max_count),
			 list, position_of_largest(list));
	if (saturated)
		point_at(findings_add(findings, FINDING_SATURATED_COUNT, SEVERITY_ERROR,
				      "%zu %s reached the largest value that can be stored", saturated,
				      saturated == 1 ? "count has" : "counts have"),
			 list, position_of_largest(list));
}

void check_count_spread(const struct count_list *list, struct findings *findings)
{
	if (list->counts.count < 2)
		return;

	const size_t position = position_of_largest(list);
	const uint64_t largest = list->counts.items[position];
	const wide_count rest = total_of(list) - largest;

	if (largest >= DOMINANT_MIN_COUNT && rest <= largest / DOMINANT_RATIO)
		point_at(findings_add(findings, FINDING_DOMINANT_BLOCK, SEVERITY_WARNING,
				      "one block dwarfs the profile: the other %zu add up to only %s",
				      list->counts.count - 1, format_wide(rest).text),
			 list, position);
}

static int compare_falling(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

static void summarize_cutoffs(const struct count_list *list, struct count_summary *summary)
{
	CLEANUP(numbers_clear) struct numbers sorted = { 0 };
	uint64_t last = 0;
	wide_count sum = 0;
	size_t taken = 0;

	vec_each(count, &list->counts)
		if (*count)
			vec_push(&sorted, *count);
	vec_sort(&sorted, compare_falling);
	for (size_t i = 0; i < ARRAY_SIZE(cutoffs); i++) {
		/* Fewer than 2^44 counts fit into memory, so the product fits too. */
		const wide_count target = summary->total * cutoffs[i] / MILLION;

		/* Blocks with equal counts are taken together. */
		while (taken < sorted.count && (sum < target || sorted.items[taken] == last)) {
			last = sorted.items[taken++];
			sum += last;
		}
		summary->cutoffs[i] = (struct count_cutoff){ cutoffs[i], taken, last };
	}
}

struct count_summary count_summary(const struct count_list *list)
{
	struct count_summary summary = { list->functions.count, list->counts.count, total_of(list) };

	vec_each(function, &list->functions) {
		size_t end = function == vec_last(&list->functions) ? list->counts.count : function[1].first;

		for (size_t i = function->first; i < end; i++) {
			uint64_t *largest =
				i == function->first ? &summary.max_function_count : &summary.max_internal_count;

			*largest = MAX(*largest, list->counts.items[i]);
		}
	}
	summarize_cutoffs(list, &summary);
	return summary;
}
