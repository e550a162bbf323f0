/* Checks and summarizes lines of "NAME COUNT..." from stdin, with counts of all 64 bits. */
#include "client/render/check.h"
#include "worker/check/check.h"

int main(void)
{
	CLEANUP(count_list_clear) struct count_list list = { 0 };
	CLEANUP(findings_clear) struct findings findings = { 0 };
	CLEANUP(freep) char *line = NULL;
	size_t size = 0;

	json_setup();
	while (getline(&line, &size, stdin) > 0) {
		char *rest = NULL;

		count_list_begin(&list, strtok_r(line, " \n", &rest));
		for (char *word; (word = strtok_r(NULL, " \n", &rest));)
			count_list_add(&list, strtoull(word, NULL, 10));
	}
	check_count_limits(&list, COUNT_ABSURD, UINT64_MAX - 2, &findings);
	check_count_spread(&list, &findings);

	json_auto_t *summary = json_count_summary(count_summary(&list)), *result = json_object();
	struct terminal terminal = terminal_for(stdout);

	findings_report(&findings, 0, false, result);
	check_print_summary(stdout, summary);
	check_print_findings(&terminal, result);
	return findings_first_error(&findings, 0) ? 3 : 0;
}
