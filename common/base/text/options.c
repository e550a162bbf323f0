#include "common/base/text/options.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/text/typed_list.h"

static int find_spec(const struct option_spec *const *tables, const char *word, const struct option_spec **ret,
		     struct error *err)
{
	const char *start = streq(word, "-h") ? "help" : word + strspn(word, "-");
	CLEANUP(freep) char *name = xstrndup(start, strcspn(start, "="));
	struct suggestion suggestion = { .typed = name };

	for (; *tables; tables++) {
		for (const struct option_spec *spec = *tables; spec->name; spec++) {
			if (streq(spec->name, name) && (start == word + 2 || streq(word, "-h"))) {
				*ret = spec;
				return 0;
			}
			suggestion_offer(&suggestion, spec->name);
		}
	}
	if (suggestion.best)
		return error_set(err, -EUSAGE, "unknown option '%s'; did you mean --%s?", word, suggestion.best);
	return error_set(err, -EUSAGE, "unknown option '%s'; --help lists the options", word);
}

int options_parse(struct options *options, const struct option_spec *const *tables, int argc, char **argv,
		  bool stop_at_operand, struct error *err)
{
	bool operands_only = false;

	for (int i = 0; i < argc; i++) {
		if (operands_only || argv[i][0] != '-' || !argv[i][1]) {
			vec_push(&options->operands, argv[i]);
			operands_only |= stop_at_operand;
			continue;
		}
		if (streq(argv[i], "--")) {
			operands_only = true;
			continue;
		}

		const struct option_spec *spec;
		int r = find_spec(tables, argv[i], &spec, err);
		if (r < 0)
			return r;

		const char *equals = strchr(argv[i], '='), *value = equals ? equals + 1 : "";
		if (!spec->argument && equals)
			return error_set(err, -EUSAGE, "--%s takes no value", spec->name);
		if (spec->argument && !equals && i + 1 < argc && !starts_with(argv[i + 1], "--"))
			value = argv[++i];
		if (spec->argument && !*value)
			return error_set(err, -EUSAGE, "--%s needs a value: --%s %s", spec->name, spec->name,
					 spec->argument);
		if (spec->argument && !ends_with(spec->argument, "..."))
			vec_each(earlier, &options->given)
				earlier->overridden |=
					streq(earlier->name, spec->name) && !streq(earlier->value, value);
		vec_push(&options->given, { spec->name, value });
	}
	vec_push(&options->operands, NULL);
	options->operands.count--;
	return 0;
}

void options_clear(struct options *options)
{
	vec_clear(&options->given);
	vec_clear(&options->operands);
}

const char *options_get(const struct options *options, const char *name)
{
	const char *value = NULL;

	vec_each(given, &options->given)
		if (streq(given->name, name))
			value = given->value;
	return value;
}

int options_get_list(const struct options *options, const char *name, char **ret, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };
	char *list = NULL;

	vec_each(given, &options->given)
		if (streq(given->name, name) && typed_list_split(given->value, &words, err) < 0)
			return error_prefix(err, "--%s", name);
	if (!words.count && options_get(options, name))
		return error_set(err, -EUSAGE, "--%s: the list is empty; name an item, or leave the option out", name);
	vec_each(word, &words)
		text_append(&list, "%s%s", list ? "," : "", *word);
	*ret = list;
	return 0;
}

int options_get_number(const struct options *options, const char *name, uint64_t min, uint64_t max, uint64_t *value,
		       struct error *err)
{
	const char *text = options_get(options, name);

	if (text && parse_count(text, min, max, value, err) < 0)
		return error_prefix(err, "--%s", name);
	return 0;
}

int options_get_choice(const struct options *options, const char *name, const char *const *names, size_t count,
		       unsigned *position, struct error *err)
{
	const char *text = options_get(options, name);

	if (!text)
		return 0;
	for (unsigned i = 0; i < count; i++) {
		if (strcasecmp(text, names[i]) == 0) {
			*position = i;
			return 0;
		}
	}

	CLEANUP(freep) char *choices = text_choices(names, count);
	return error_set(err, -EUSAGE, "--%s: '%s' is not a choice: use %s", name, text, choices);
}

void options_print_help(FILE *out, const struct option_spec *table)
{
	for (; table->name; table++) {
		CLEANUP(freep) char *left = xasprintf("--%s %s", table->name, table->argument ? table->argument : "");

		fprintf(out, "  %-24s %s\n", left, table->help);
	}
}
