/* The hot paths of a selection, or the callers and callees of one function. */
#include "analysis/heat/function_heat.h"
#include "common/base/text/text.h"
#include "worker/files.h"
#include "worker/stacks/report.h"

#define MAX_PATHS 100000
#define MAX_NODES 200000

struct job {
	struct selection selection;
	struct named_stacks named;
	struct call_tree tree;
	bool *chosen; /* for each frame, or NULL without --function */
	uint64_t paths, min_ppm;
};

static void job_clear(struct job *job)
{
	free(job->chosen);
	call_tree_clear(&job->tree);
	named_stacks_clear(&job->named);
	selection_clear(&job->selection);
}

/* Namesakes are all chosen, and each is a root of the callers and callees. */
static int choose(struct job *job, const char *wanted, struct error *err)
{
	struct suggestion suggestion = { .typed = wanted };
	bool found = false;

	job->chosen = xcalloc(job->named.frames.count + 1, sizeof(*job->chosen));
	for (int shortened = 0; shortened < 2 && !found; shortened++)
		vec_each(frame, &job->named.frames)
			found |= job->chosen[frame - job->named.frames.items] =
				function_label_fits(frame->name, wanted, shortened);
	if (found)
		return 0;
	vec_each(frame, &job->named.frames)
		suggestion_offer(&suggestion, frame->name);
	vec_each(frame, &job->named.frames)
		if (!suggestion.best && *wanted && strstr(frame->name, wanted))
			suggestion.best = frame->name;
	return error_set(err, -ENOENT,
			 "no selected stack has a function '%.300s'; %s%.300s%s`profctl stacks` shows the hot ones",
			 wanted, suggestion.best ? "did you mean '" : "", suggestion.best ?: "",
			 suggestion.best ? "'? " : "");
}

static json_t *describe(const struct job *job, const struct call_tree *tree)
{
	CLEANUP(call_order_clear) struct call_order order = { 0 };

	for (uint64_t ppm = job->min_ppm;; ppm = MAX(2 * ppm, 1)) {
		call_order_clear(&order);
		order = call_tree_hottest(tree, job->paths, tree->weight * (double)ppm / 1e6);
		if (order.count <= MAX_NODES || ppm > 1000000)
			break;
	}
	order.count = MIN(order.count, MAX_NODES);
	return json_call_tree(&job->selection, &job->named, tree, &order, job->tree.weight);
}

static json_t *describe_around(const struct job *job, enum call_view view)
{
	CLEANUP(call_tree_clear) struct call_tree tree = call_tree_around(&job->tree, job->chosen, view);

	return describe(job, &tree);
}

static int deliver_folded(const struct job *job, struct error *err)
{
	CLEANUP(call_tree_clear) struct call_tree part = { 0 };
	CLEANUP(bytes_clear) struct bytes text = { 0 };

	if (job->chosen)
		part = call_tree_around(&job->tree, job->chosen, CALLS_THROUGH);
	call_tree_fold(job->chosen ? &part : &job->tree, &job->named, &text);
	return files_deliver(job->selection.query, &text, err);
}

int run_stacks(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(job_clear) struct job job = { .paths = MAX_PATHS };
	const struct stacks *stacks = &job.named.stacks;
	const char *function = NULL, *thread = NULL;
	bool inlined = true, folded = false;

	if (query_get_text(query, "function", &function, err) < 0 ||
	    query_get_text(query, "thread", &thread, err) < 0 || query_get_bool(query, "inlined", &inlined, err) < 0 ||
	    query_get_bool(query, "folded", &folded, err) < 0 ||
	    query_get_number(query, "limit", 1, MAX_PATHS, &job.paths, err) < 0 ||
	    query_get_number(query, "min_ppm", 0, 1000000, &job.min_ppm, err) < 0 ||
	    selection_resolve(query, result, &job.selection, err) < 0 ||
	    selection_read_stacks(&job.selection, STACKS_THROUGH_BINARY, thread, &job.named.stacks, err) < 0)
		return err->code;
	if (!stacks->counts.count && thread && stacks->nodes.count)
		return error_set(err, -ENODATA,
				 "no selected stack is of a thread '%.60s'; `profctl top --by thread` lists them",
				 thread);
	if (!stacks->counts.count)
		return stacks_explain_absence(err);
	if (symbolize(&job.selection, inlined, &job.named, err) < 0)
		return err->code;
	job.tree = call_tree_of(&job.named);
	if (function && choose(&job, function, err) < 0)
		return err->code;
	if (!thread && job.tree.samples >= 100 && job.tree.weight < job.selection.weight / 2)
		query_warn(
			query,
			"the stacks stand for only %.0f%% of the selected samples; the rest was sampled without them",
			100 * job.tree.weight / job.selection.weight);
	json_put(result, "stacks", json_stack_ends(stacks));
	if (folded)
		return deliver_folded(&job, err);
	json_put(result, "tree", function ? describe_around(&job, CALLS_THROUGH) : describe(&job, &job.tree));
	if (function) {
		json_put(result, "callers", describe_around(&job, CALLS_TO));
		json_put(result, "callees", describe_around(&job, CALLS_FROM));
	}
	return 0;
}
