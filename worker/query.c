#include "worker/query.h"

#include <inttypes.h>

#include "common/base/text/quantity.h"

static method_fn *const handlers[METHODS] = {
	[METHOD_ADD_SYMBOLS] = run_add_symbols,
	[METHOD_ANNOTATE] = run_annotate,
	[METHOD_BINARIES] = run_binaries,
	[METHOD_CHECK] = run_check,
	[METHOD_CHECK_FILES] = run_check_files,
	[METHOD_COVERAGE] = run_coverage,
	[METHOD_DEADCODE] = run_deadcode,
	[METHOD_DENSITY] = run_density,
	[METHOD_DIFF] = run_diff,
	[METHOD_EXPORT] = run_export,
	[METHOD_HEATMAP] = run_heatmap,
	[METHOD_HOSTS] = run_hosts,
	[METHOD_IDENTIFY] = run_identify,
	[METHOD_IMPORT] = run_import,
	[METHOD_MERGE] = run_merge,
	[METHOD_MIGRATE] = run_migrate,
	[METHOD_NAME_JIT] = run_name_jit,
	[METHOD_OUTBOX] = run_outbox,
	[METHOD_PACK] = run_pack,
	[METHOD_PAGE] = run_page,
	[METHOD_PLAN_PROBES] = run_plan_probes,
	[METHOD_PROCESSES] = run_processes,
	[METHOD_PULL] = run_pull,
	[METHOD_SAMPLE_EVIDENCE] = run_sample_evidence,
	[METHOD_SNAPSHOT] = run_snapshot,
	[METHOD_STACKS] = run_stacks,
	[METHOD_STATUS] = run_status,
	[METHOD_SYMBOLS] = run_symbols,
	[METHOD_TOP] = run_top,
	[METHOD_UNWIND_TABLE] = run_unwind_table,
};

int query_run(struct query *query, enum method_id id, json_t *result, struct error *err)
{
	if (id == METHODS || !handlers[id])
		return error_set(err, -EUSAGE, "the worker does not have this method; is profd installed whole?");
	return method_check_params(&methods[id], query->params, err) < 0 ? err->code : handlers[id](query, result, err);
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
