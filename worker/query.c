#include "worker/query.h"

#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

#define SELECTOR_PARAMS "pid no_children binary unit cgroup comm host since until event"

/* The daemon decides which of these a client may ask for. */
static const struct method *const methods[] = {
	/* clang-format off */
	&method_annotate,
	&method_binaries,
	&method_check,
	&method_check_files,
	&method_coverage,
	&method_deadcode,
	&method_density,
	&method_diff,
	&method_sample_evidence,
	&method_export,
	&method_heatmap,
	&method_hosts,
	&method_identify,
	&method_import,
	&method_outbox,
	&method_pack,
	&method_merge,
	&method_migrate,
	&method_page,
	&method_plan_probes,
	&method_processes,
	&method_snapshot,
	&method_pull,
	&method_status,
	&method_top,
	/* clang-format on */
};

static bool has_word(const char *words, const char *word)
{
	for (size_t length; words && *words; words += length + strspn(words + length, " ")) {
		length = strcspn(words, " ");
		if (length == strlen(word) && strncmp(words, word, length) == 0)
			return true;
	}
	return false;
}

static int check_params(const struct query *query, const struct method *method, struct error *err)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)query->params, name, value)
		if (!has_word(method->params, name) && !(method->selects && has_word(SELECTOR_PARAMS, name)))
			return error_set(err, -EUSAGE, "%s has no parameter '%s'; it takes: %s %s", method->name, name,
					 method->selects ? SELECTOR_PARAMS : "", method->params ? method->params : "");
	return 0;
}

int query_run(struct query *query, const char *method, json_t *result, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (streq(methods[i]->name, method))
			return check_params(query, methods[i], err) < 0 ? err->code
									: methods[i]->run(query, result, err);
	return error_set(err, -EUSAGE, "the worker has no method '%s'; is profd installed whole?", method);
}

int query_get_number(const struct query *query, const char *name, uint64_t min, uint64_t max, uint64_t *value,
		     struct error *err)
{
	const json_t *given = json_object_get(query->params, name);
	json_int_t number = json_integer_value(given);

	if (!given)
		return 0;
	if (!json_is_integer(given) || number < 0 || (uint64_t)number < min || (uint64_t)number > max)
		return error_set(err, -EUSAGE, "%s must be a whole number from %" PRIu64 " to %" PRIu64, name, min,
				 max);
	*value = (uint64_t)number;
	return 0;
}

int query_get_text(const struct query *query, const char *name, const char **value, struct error *err)
{
	const json_t *given = json_object_get(query->params, name);

	if (given && !json_is_string(given))
		return error_set(err, -EUSAGE, "%s must be a string", name);
	if (given)
		*value = json_string_value(given);
	return 0;
}

int query_get_address(const struct query *query, const char *name, uint64_t *value, struct error *err)
{
	const char *text = NULL;

	if (query_get_text(query, name, &text, err) < 0)
		return err->code;
	return text && parse_address(text, value, err) < 0 ? error_prefix(err, "%s", name) : 0;
}

int query_get_bool(const struct query *query, const char *name, bool *value, struct error *err)
{
	const json_t *given = json_object_get(query->params, name);

	if (given && !json_is_boolean(given))
		return error_set(err, -EUSAGE, "%s must be true or false", name);
	if (given)
		*value = json_is_true(given);
	return 0;
}
