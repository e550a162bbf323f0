#include "analysis/stacks/rows.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"
#include "worker/stacks/report.h"
#include "worker/stacks/top.h"

static const char *const groupings[GROUPINGS] = { "function", "inlined", "line", "file", "thread" };

/* Stacks give the proportions, and the more numerous IP samples the amount. */
static json_t *put_amount(json_t *object, const struct selection *selection, const struct count *amount, double whole)
{
	json_put(object, "samples", json_count(amount->count));
	json_put(object, "share", json_percent(amount->weight, whole));
	json_put_cpu(object, selection_cpu(selection, whole > 0 ? selection->weight * amount->weight / whole : 0));
	return object;
}

static json_t *describe_row(const struct named_stacks *named, enum grouping by, const struct stack_row *row)
{
	if (by == GROUP_THREAD)
		return json_pack("{so}", "thread", json_text(named->stacks.threads.items[row->thread]));

	const struct named_frame *frame = &named->frames.items[row->at.frame];
	json_t *object = json_pack("{so}", "binary", json_text(frame->binary));

	if (by != GROUP_FILE)
		json_put(object, "name", json_text(frame->name));
	if (by != GROUP_FUNCTION && by != GROUP_INLINED && row->at.line)
		json_put(object, "file", json_text(named->files.items[row->at.file]));
	if (by == GROUP_LINE && row->at.line)
		json_put(object, "line", json_count(row->at.line));
	return object;
}

int top_rows(const struct selection *selection, const char *name, bool inclusive, uint64_t limit, json_t *result,
	     struct error *err)
{
	CLEANUP(named_stacks_clear) struct named_stacks named = { 0 };
	enum grouping by = 0;

	while (by < GROUPINGS && !streq(groupings[by], name))
		by++;
	if (by == GROUPINGS)
		return error_set(err, -EUSAGE, "--by takes function, inlined, line, file or thread, not '%.40s'", name);

	const bool needs_stacks = inclusive || by == GROUP_THREAD;

	if (!needs_stacks && !selection->basis.samples)
		return error_set(err, -ENODATA,
				 "--by %s needs IP samples, and there are only branch records; leave it out", name);
	if ((needs_stacks ? selection_read_stacks(selection, STACKS_ENDING_IN_BINARY, NULL, &named.stacks, err)
			  : selection_read_flat(selection, &named.stacks, err)) < 0)
		return err->code;
	if (!named.stacks.counts.count)
		return stacks_explain_absence(err);
	if (by != GROUP_THREAD && symbolize(selection, by != GROUP_FUNCTION, &named, err) < 0)
		return err->code;

	CLEANUP(stack_rows_clear) struct stack_rows rows = stack_rows_of(&named, by, inclusive);
	const double whole = stacks_weight(&named.stacks);
	json_t *list = json_put_array(result, "rows");
	struct count rest = { 0 };

	vec_each(row, &rows) {
		if (json_array_size(list) >= limit || (!inclusive && !row->self.count)) {
			count_merge(&rest, &row->self);
			continue;
		}

		json_t *object = put_amount(describe_row(&named, by, row), selection, &row->self, whole);

		if (inclusive)
			json_put(object, "total", put_amount(json_object(), selection, &row->total, whole));
		json_array_append_new(list, object);
	}
	json_put(result, "by", json_text(name));
	json_put(result, "rest", put_amount(json_object(), selection, &rest, whole));
	if (needs_stacks)
		json_put(result, "stacks", json_stack_ends(&named.stacks));
	return 0;
}

/* JIT code goes by its name alone, as in the listing. Code outside any function has a name in brackets. */
static uint64_t function_key(const char *path, const char *build, uint64_t vaddr, const char *name)
{
	return hash_word(hash_text(path)) ^
	       (vaddr ? hash_word(hash_text(build) + vaddr) : hash_text(*name == '[' ? build : name));
}

int top_add_totals(const struct selection *selection, json_t *functions, struct error *err)
{
	CLEANUP(named_stacks_clear) struct named_stacks named = { .keeps_namesakes_apart = true };

	if (selection_read_stacks(selection, STACKS_ENDING_IN_BINARY, NULL, &named.stacks, err) < 0 ||
	    symbolize(selection, false, &named, err) < 0)
		return err->code;

	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = stacks_binaries(selection, &named.stacks);
	CLEANUP(stack_rows_clear) struct stack_rows rows = stack_rows_of(&named, GROUP_FUNCTION, true);
	CLEANUP(map_clear) struct map by_function = { 0 };
	const double whole = stacks_weight(&named.stacks);

	vec_each(row, &rows) {
		const struct named_frame *frame = &named.frames.items[row->at.frame];
		const struct stored_binary *binary = &binaries.items[frame->binary_at];

		map_put(&by_function,
			function_key(binary->path, binary->build, stored_binary_is_jit(binary) ? 0 : frame->vaddr,
				     frame->name),
			row);
	}
	json_each(function, functions) {
		const struct stack_row *row =
			map_get(&by_function,
				function_key(json_get_text(function, "binary"), json_get_text(function, "build"),
					     json_get_address(function, "address"), json_get_text(function, "name")));

		if (!row)
			continue;

		/* Its own time is known from all samples, and only that of its callees from the stacks. */
		struct count total = row->total;

		total.weight =
			MIN(total.weight - row->self.weight + json_get_real(function, "share") / 100 * whole, whole);
		json_put(function, "total", put_amount(json_object(), selection, &total, whole));
	}
	return 0;
}
