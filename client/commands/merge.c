#include "client/command.h"
#include "common/base/text/quantity.h"

static void print_count(const json_t *result, const char *field, const char *one, const char *after)
{
	uint64_t count = json_get_count(result, field);

	printf("%s %s%s", format_count(count).text, count == 1 ? one : field, after);
}

static int run_merge(const struct invocation *invocation, struct error *err)
{
	size_t count = invocation->options.operands.count;
	json_auto_t *params = json_pack("{sI}", "inputs", (json_int_t)count), *result = NULL;

	if (!count)
		return error_set(err, -EUSAGE,
				 "merge needs the files that `profctl snapshot` wrote, or - for standard input");
	if (command_ask(invocation, "merge", params, &result, err) < 0)
		return err->code;
	if (invocation->json) {
		command_print_json(stdout, result);
		return 0;
	}

	bool brought_news = json_get_count(result, "new_units") || json_get_count(result, "new_records");
	fputs("merged ", stdout);
	print_count(result, "files", "file",
		    brought_news ? "; the database now holds " : ", with nothing new; the database holds ");
	print_count(result, "samples", "sample", " of ");
	print_count(result, "binaries", "binary", " from ");
	print_count(result, "hosts", "host", "\n");
	return 0;
}

const struct command command_merge = {
	.name = "merge",
	.operands = "FILE|-...",
	.summary = "add snapshots of other hosts to the database",
	.run = run_merge,
};
