/*
 * Times the cuts of a made-up program, and their JSON. A third of its functions ran. Each has five references: four to
 * its neighbours, and one to any of the first thousand, which stand for a library of helpers.
 */
#include <time.h>

#include "common/base/compare.h"
#include "worker/coverage/cuts/cuts.h"

#define FUNCTIONS 100000

DEFINE_COMPARE(compare_targets, struct reference, to)

static uint32_t mix(uint64_t number, uint32_t limit)
{
	return (uint32_t)(hash_word(hash_word(number + 1)) % limit);
}

static void add_function(struct survey *survey, uint32_t i)
{
	CLEANUP(freep) char *text = xasprintf("function_%u", i);
	const uint32_t name = string_table_add(&survey->strings, text, strlen(text));

	vec_push(&survey->functions, { .vaddr = i, .size = 1, .source_name = name, .file = 1, .line = i, .leader = i });
	for (uint32_t k = 0; k < 5; k++) {
		const uint32_t near = i / 50 * 50 + mix(i * 5ULL + k, 50);

		vec_push(&survey->references, { i, i, k ? near : mix(i, 1000), 1, i });
	}
}

int main(void)
{
	static uint32_t positions[FUNCTIONS];
	static uint8_t roles[FUNCTIONS];
	CLEANUP(survey_clear) struct survey survey = { .references.is_known = true };
	struct coverage coverage = { &survey, .verdict_positions = positions };
	struct deadcode_report report = { .coverage = &coverage };
	struct json_writer writer = { .out = tmpfile() };

	if (!writer.out)
		return 1;
	bytes_append(&survey.strings, "\0/src/a.c", sizeof("\0/src/a.c"));
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		add_function(&survey, i);
		positions[i] = i;
		roles[i] = mix(~i, 3) ? ROLE_DEAD : ROLE_STAYS;
	}
	vec_sort(&survey.references, compare_targets);
	vec_each(function, &survey.functions)
		vec_push(&coverage.verdicts, { function, .size = 100 });

	const clock_t start = clock();

	cuts_find(&coverage, roles, &report.cuts);

	const clock_t found = clock();

	json_write_open(&writer, NULL, '{');
	cuts_write(&writer, &report, UINT64_MAX);
	printf("%zu cuts in %.2f s, and %ld MB of JSON in %.2f s more\n", report.cuts.count,
	       (double)(found - start) / CLOCKS_PER_SEC, ftell(writer.out) / 1000000,
	       (double)(clock() - found) / CLOCKS_PER_SEC);
	cuts_clear(&report.cuts);
	vec_clear(&coverage.verdicts);
	fclose(writer.out);
	return 0;
}
