#include "client/command.h"

#include <math.h>

#include "client/render/density.h"
#include "common/base/text/quantity.h"

static const struct option_spec options[] = {
	{ "metric", "NAME", "blocks (the default), bolt for perf2bolt's figure, or llvm for llvm-profgen's" },
	{ "contexts", NULL, "rate the calling contexts of `export --contexts`, by the metric llvm" },
	{ "cutoff", "PERCENT", "the share of the counts that is hot (default 99)" },
	{ "threshold", "X", "the density that is enough (default: by overlap for IP samples, else 50; 60 for bolt)" },
	{ "limit", "N", "how many functions to list for each binary (default 10)" },
	{ "require", NULL, "exit with 3 unless every reported binary is dense enough" },
	{ NULL },
};

/* The method checks the range. */
static int put_real(const struct invocation *invocation, const char *name, json_t *params, struct error *err)
{
	const char *text = options_get(&invocation->options, name);
	char *end;

	if (!text)
		return 0;

	double value = strtod(text, &end);
	if (end == text || *end || !isfinite(value))
		return error_set(err, -EUSAGE, "--%s: '%s' is not a number such as 99 or 99.5", name, text);
	json_put(params, name, json_real(value));
	return 0;
}

/* The sign may be left out, except where the number looks like a fraction of 1. */
static int put_cutoff(const struct invocation *invocation, json_t *params, struct error *err)
{
	const char *text = options_get(&invocation->options, "cutoff");
	uint64_t ppm;

	if (!text)
		return 0;
	if (parse_percent(text, &ppm, err) < 0) {
		CLEANUP(freep) char *signed_text = xasprintf("%s%%", text);

		if (parse_percent(signed_text, &ppm, NULL) < 0)
			return error_prefix(err, "--cutoff");
		if (ppm && ppm < 10000)
			return error_set(err, -EUSAGE, "--cutoff: '%s' could be %g%% or %g%%; write it with its sign",
					 text, (double)ppm / 1e4, (double)ppm / 100);
	}
	json_put(params, "cutoff", json_real((double)ppm / 1e4));
	return 0;
}

static int run_density(const struct invocation *invocation, struct error *err)
{
	const char *metric = options_get(&invocation->options, "metric");
	json_auto_t *params = NULL, *result = NULL;

	if (command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0 ||
	    put_cutoff(invocation, params, err) < 0 || put_real(invocation, "threshold", params, err) < 0)
		return err->code;
	if (metric)
		json_put(params, "metric", json_text(metric));
	if (options_get(&invocation->options, "contexts"))
		json_put(params, "contexts", json_true());
	if (command_ask(invocation, "density", params, &result, err) < 0)
		return err->code;
	command_print_functions(invocation, density_print, result);
	return options_get(&invocation->options, "require") && !json_get_bool(result, "sufficient") ? EXIT_GATE : 0;
}

const struct command command_density = {
	.name = "density",
	.summary = "say whether there are enough samples to optimize with",
	.selects = true,
	.options = options,
	.run = run_density,
};
