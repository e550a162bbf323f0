/* One function's blocks, or the branches whose probabilities the compiler got wrong. */
#include "worker/annotate/inlined.h"
#include "worker/annotate/report.h"
#include "worker/files.h"
#include "worker/select/current_build.h"

#define DEFAULT_LIMIT 20
#define MAX_LIMIT 100000
#define DEFAULT_MIN_COUNT 100

/* Owns what `view` borrows. */
struct opened {
	struct loaded loaded;
	struct program program;
	struct annotated_binary view;
};

static void opened_clear(struct opened *opened)
{
	debug_info_freep(&opened->view.debug_info);
	program_clear(&opened->program);
	loaded_clear(&opened->loaded);
}

static int open_code(const struct selection *selection, const struct stored_binary *binary, struct opened *opened,
		     struct error *err)
{
	if (files_open_binary(selection->query, binary, &opened->loaded.file, err) < 0 ||
	    selection_load(selection, binary, &opened->loaded, err) < 0)
		return err->code;
	if (program_init(&opened->program, opened->loaded.file, opened->loaded.layout, err) < 0)
		return error_prefix(err, "%s", binary->path);
	if (opened->program.map.problem)
		query_warn(selection->query, "%s: %s", binary->path, opened->program.map.problem);
	opened->view = (struct annotated_binary){ .program = &opened->program,
						  .profile = &opened->loaded.profile,
						  .event = selection->basis.event };
	return 0;
}

/* A function that is unknown or cold under its own symbol may still be hot where it was inlined. */
static int choose(const struct selection *selection, const char *wanted, struct chosen_function *chosen, json_t *result,
		  struct error *err)
{
	const int r = annotate_choose(selection, wanted, chosen, err);
	struct error ignored;

	if (wanted && !starts_with(wanted, "0x") && (r == -ENOENT || (r == 0 && chosen->is_cold)) &&
	    annotate_choose_host(selection, wanted, chosen, result, &ignored) > 0)
		return 0;
	return r;
}

static int answer_function(const struct selection *selection, const char *wanted, json_t *result, struct error *err)
{
	CLEANUP(opened_clear) struct opened opened = { 0 };
	struct chosen_function chosen = { 0 };

	if (choose(selection, wanted, &chosen, result, err) < 0 ||
	    open_code(selection, chosen.binary, &opened, err) < 0)
		return err->code;
	opened.view.debug_info = debug_info_open(opened.loaded.file);
	if (!wanted)
		query_warn(selection->query, "this is the hottest function; choose another with --function NAME");
	if (opened.program.map_is_stale)
		query_warn(selection->query, "BOLT has moved the code of %s, so the compiler's block map is not used",
			   chosen.binary->path);

	const struct function *function = layout_find_function(opened.loaded.layout, chosen.vaddr);

	if (!function)
		return error_set(err, -ESTALE, "%s changed while it was read; ask again", chosen.binary->path);
	json_put(result, "binary", selection_describe(selection, chosen.binary));

	CLEANUP(code_states_clear)
	struct code_states states = code_states_load(selection->query, chosen.binary, &selection->filter);

	if (annotate_function(&opened.view, function, &states, result, err) < 0)
		return err->code;
	if (json_object_get(result, "inlined"))
		annotate_mark_inlined(&opened.view, wanted, result);
	return 0;
}

/* `chosen` narrows it to one function, unless NULL. */
static int add_drift(const struct selection *selection, const struct stored_binary *binary,
		     const struct chosen_function *chosen, struct drift_request request, json_t *binaries,
		     struct error *err)
{
	CLEANUP(opened_clear) struct opened opened = { 0 };

	if (open_code(selection, binary, &opened, err) < 0)
		return err->code;
	if (opened.program.map_is_stale)
		return error_set(err, -ENODATA,
				 "BOLT has moved the code of %s, so its PGO analysis map no longer fits; profile the "
				 "build from before BOLT",
				 binary->path);

	bool has_probabilities = false;

	vec_each(function, &opened.program.map.functions)
		has_probabilities |= function->has_probabilities;
	if (!has_probabilities)
		return error_set(err, -ENODATA,
				 "%s has no PGO analysis map with branch probabilities, so there is nothing to compare "
				 "with; build with clang -fbasic-block-address-map -mllvm -pgo-analysis-map=all, and "
				 "keep the section .llvm_bb_addr_map (llvm-strip removes it)",
				 binary->path);

	json_auto_t *report = selection_describe(selection, binary);

	opened.view.debug_info = debug_info_open(opened.loaded.file);
	request.function = chosen ? layout_find_function(opened.loaded.layout, chosen->vaddr) : NULL;
	if (drift_report(&opened.view, &request, report, err) < 0)
		return err->code;
	json_array_append(binaries, report);
	return 0;
}

static int answer_drift(const struct selection *selection, const char *wanted, struct drift_request request,
			json_t *result, struct error *err)
{
	json_auto_t *binaries = json_array(), *skipped = json_array();
	struct chosen_function chosen = { 0 };
	struct error first = { 0 };

	if (wanted && annotate_choose(selection, wanted, &chosen, err) < 0)
		return err->code;
	vec_each(binary, &selection->binaries) {
		if (binary->kind != BINARY_FILE || (wanted && binary != chosen.binary) ||
		    add_drift(selection, binary, wanted ? &chosen : NULL, request, binaries, err) >= 0)
			continue;
		if (!first.code)
			first = *err;
		json_array_append_new(skipped, json_pack("{so so sb}", "path", json_text(binary->path), "reason",
							 json_text(err->message), "failed", err->code != -ENODATA));
	}
	if (!json_array_size(binaries) && first.code)
		return error_set(err, first.code, "%s", first.message);
	if (!json_array_size(binaries))
		return error_set(err, -ENOENT,
				 "no selected sample lies in a program or library; `profctl binaries` lists them");
	json_put(result, "binaries", TAKE(binaries));
	json_put(result, "skipped", TAKE(skipped));
	return 0;
}

int run_annotate(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	struct drift_request request = { .limit = DEFAULT_LIMIT, .min_count = DEFAULT_MIN_COUNT };
	const char *wanted = NULL;
	bool drift = false;

	if (query_get_text(query, "function", &wanted, err) < 0 || query_get_bool(query, "drift", &drift, err) < 0 ||
	    query_get_number(query, "limit", 1, MAX_LIMIT, &request.limit, err) < 0 ||
	    query_get_number(query, "min_count", 1, COUNT_MAX, &request.min_count, err) < 0 ||
	    selection_resolve(query, result, &selection, err) < 0)
		return err->code;
	current_builds_rank(query, &selection.filter, &selection.binaries);
	if (drift && !wanted)
		current_builds_drop_replaced(query, &selection.binaries);
	return drift ? answer_drift(&selection, wanted, request, result, err)
		     : answer_function(&selection, wanted, result, err);
}
