#include "client/render/density.h"

#include <inttypes.h>
#include <math.h>

#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "client/render/table.h"

#define YEAR_SECONDS (365 * 86400.0)

#define say(terminal, ...) terminal_print_paragraph(terminal, "", 2, __VA_ARGS__)

/* Rounded down, so that a density under the threshold never reads as equal to it. */
static struct label format_density(double density)
{
	int decimals = density < 0.1 ? 4 : density < 10 ? 2 : 1;
	double scale = pow(10, decimals);
	struct label label;

	snprintf(label.text, sizeof(label.text), "%.*f", decimals, floor(density * scale + 1e-9) / scale);
	return label;
}

static struct label format_seconds(double seconds)
{
	return format_duration((int64_t)(MIN(MAX(seconds, 0.001), YEAR_SECONDS) * NS_PER_SECOND));
}

/* To two digits or so, as it is an estimate. */
static struct label format_factor(double factor, double (*rounded)(double))
{
	const double step = pow(10, floor(log10(MAX(factor, 1))) - 1);
	struct label label;

	snprintf(label.text, sizeof(label.text), "%.*fx", factor < 10, rounded(factor / step) * step);
	return label;
}

static void print_need(const struct terminal *terminal, const json_t *binary)
{
	const struct label low = format_factor(json_get_real(binary, "samples_factor_low"), floor);
	const double high = json_get_real(binary, "samples_factor_high");

	if (high)
		say(terminal, "It needs about %s the samples (%s to %s).",
		    format_factor(json_get_real(binary, "samples_factor"), ceil).text, low.text,
		    format_factor(high, ceil).text);
	else
		say(terminal,
		    "It needs at least %s the samples. Too little of its code has been seen to say how many, so ask "
		    "again later.",
		    low.text);
}

static void print_forecast(const struct terminal *terminal, const json_t *forecast)
{
	const json_t *boost = json_object_get(forecast, "boost");
	const struct label recent = format_seconds(json_get_real(forecast, "recent_seconds"));
	const double high = json_get_real(forecast, "seconds_high");
	const double seconds = json_get_real(forecast, high ? "seconds" : "seconds_low");
	CLEANUP(freep)
	char *wait = high ? xasprintf("about %s, perhaps %s", format_seconds(seconds).text, format_seconds(high).text)
			  : xasprintf("%s or more", format_seconds(seconds).text);

	if (json_object_get(forecast, "reason"))
		say(terminal, "No forecast: %s.", json_get_text(forecast, "reason"));
	else if (MAX(seconds, high) > YEAR_SECONDS)
		say(terminal, "At the rate of the last %s, that %s over a year.", recent.text,
		    seconds > YEAR_SECONDS ? "takes" : "may take");
	else if (json_get_bool(forecast, "live"))
		say(terminal, "At the rate of the last %s, it will be dense enough in %s.", recent.text, wait);
	else
		say(terminal, "At the rate of its last %s, further sampling takes %s.", recent.text, wait);
	if (boost)
		fprintf(terminal->out, "  %s: profctl boost --frequency %" PRIu64 " --for %" PRIu64 "m\n",
			json_get_bool(boost, "enough") ? "To get there sooner" : "To get part of the way sooner",
			json_get_count(boost, "frequency_hz"), json_get_count(boost, "seconds") / 60);
}

static void print_functions(const struct terminal *terminal, const json_t *binary)
{
	static const struct column columns[] = {
		{ "  DENSITY", COLUMN_NUMBER },
		{ "SHARE", COLUMN_NUMBER },
		{ "COUNT", COLUMN_NUMBER },
		{ "FUNCTION", COLUMN_FUNCTION },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *functions = json_object_get(binary, "functions");
	uint64_t below = json_get_count(binary, "hot_functions_below");

	json_each(function, functions) {
		table_add(&table, "%s", format_density(json_get_real(function, "density")).text);
		table_add(&table, "%.2f%%", json_get_real(function, "share"));
		table_add(&table, "%s", count_label(function, "count").text);
		table_add(&table, "%s", json_get_text(function, "name"));
	}
	fputc('\n', terminal->out);
	say(terminal, "Hot functions %s: %s of %s%s",
	    json_object_get(binary, "overlap") ? "with the fewest samples for their size" : "under the threshold",
	    format_count(below).text, count_label(binary, "hot_functions").text,
	    below > json_array_size(functions) ? "; --limit shows more" : "");
	table_print(terminal, &table);
}

static void print_binary(const struct terminal *terminal, const json_t *binary)
{
	bool sufficient = json_get_bool(binary, "sufficient");
	const char *verdict = sufficient ? "Dense enough" : "Not dense enough";
	struct label density = format_density(json_get_real(binary, "density"));

	CLEANUP(freep) char *title = build_title(binary);

	fprintf(terminal->out, "\n%s\n", title);
	if (json_object_get(binary, "reason")) {
		say(terminal, "Density unknown: %s", json_get_text(binary, "reason"));
		return;
	}
	if (json_object_get(binary, "overlap") && !sufficient &&
	    json_get_real(binary, "overlap") >= json_get_real(binary, "wanted_overlap"))
		say(terminal, "%s: so few samples may have missed whole phases of the program.", verdict);
	else if (json_object_get(binary, "overlap"))
		say(terminal,
		    "%s: it should overlap a long run by about %.0f%%, and %g%% is wanted (density %s, metric %s).",
		    verdict, floor(json_get_real(binary, "overlap")), json_get_real(binary, "wanted_overlap"),
		    density.text, json_get_text(binary, "metric"));
	else
		say(terminal, "%s: density %s, threshold %g (metric %s, cutoff %g%%).", verdict, density.text,
		    json_get_real(binary, "threshold"), json_get_text(binary, "metric"),
		    json_get_real(binary, "cutoff"));
	say(terminal, "It rests on %s %s.", count_label(binary, "count").text,
	    streq(json_get_text(binary, "source"), "ip") ? "IP samples" : "ranges from branch records");
	if (json_get_real(binary, "outside_functions") >= 1)
		say(terminal, "%.1f%% of them are in no known function, and are left out.",
		    json_get_real(binary, "outside_functions"));
	if (sufficient)
		return;
	print_need(terminal, binary);
	print_forecast(terminal, json_object_get(binary, "forecast"));
	print_functions(terminal, binary);
}

void density_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *binaries = json_object_get(result, "binaries");
	uint64_t minor = json_get_count(result, "minor_binaries");

	terminal_print_basis(terminal, result);
	json_each(binary, binaries)
		print_binary(terminal, binary);
	if (!json_array_size(binaries))
		fputs("\nNo sample is in a program or a library, so there is no density.\n", terminal->out);
	if (minor)
		fprintf(terminal->out, "\nLeft out for their small share: %s %s; --binary selects any.\n",
			format_count(minor).text, minor == 1 ? "binary" : "binaries");
}
