#include "client/command.h"
#include "client/render/labels.h"
#include "common/base/text/quantity.h"

static const struct option_spec options[] = {
	{ "frequency", "HZ", "samples a second on each busy CPU" },
	{ "for", "TIME", "how long, at most 1d; 0 ends a boost" },
	{ NULL },
};

static int run_boost(const struct invocation *invocation, struct error *err)
{
	const char *duration = options_get(&invocation->options, "for");
	json_auto_t *params = NULL, *result = NULL;
	uint64_t frequency_hz = 0;
	int64_t duration_ns = 0;

	if (options_get_number(&invocation->options, "frequency", 1, 100000, &frequency_hz, err) < 0)
		return err->code;
	if (duration && parse_duration(duration, &duration_ns, err) < 0)
		return error_prefix(err, "--for");
	if (!duration || (duration_ns && !frequency_hz))
		return error_set(err, -EUSAGE,
				 "boost needs a rate and a time, as in --frequency 999 --for 10m; --for 0 ends one");
	params = json_pack("{so so}", "frequency_hz", json_count(frequency_hz), "duration", json_text(duration));
	if (command_ask(invocation, "boost", params, &result, err) < 0)
		return err->code;

	struct label now = count_label(result, "frequency_hz");
	if (invocation->json)
		command_print_json(stdout, result);
	else if (*json_get_text(result, "boost_until"))
		printf("Sampling at %s Hz until %s, then at %s Hz again\n", now.text,
		       json_get_text(result, "boost_until"), count_label(result, "configured_frequency_hz").text);
	else
		printf("Sampling at %s Hz\n", now.text);
	return 0;
}

const struct command command_boost = {
	.name = "boost",
	.summary = "raise the sampling rate, and take branch records throughout, for a while",
	.options = options,
	.run = run_boost,
};
