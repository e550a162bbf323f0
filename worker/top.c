/* The hottest functions of a selection, across its binaries. */
#include "worker/stacks/top.h"
#include "analysis/heat/function_heat.h"
#include "worker/heat/report.h"

#define DEFAULT_LIMIT 20
#define DEFAULT_STEPS 30
#define MAX_LIMIT 100000

struct entry {
	json_t *object;
	uint64_t count;
	double weight;
	size_t arrival; /* breaks ties the same way every time */
};

struct top {
	const struct selection *selection;
	enum count_kind kind;
	double weight; /* of the whole selection */
	size_t limit, arrivals;
	VEC(struct entry) entries;
};

static void top_clear(struct top *top)
{
	vec_each(entry, &top->entries)
		json_decref(entry->object);
	vec_clear(&top->entries);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->arrival, b->arrival);
}

/* Whether something so heavy could be listed. This spares loading most binaries of a host, and demangling. */
static bool could_enter(const struct top *top, double weight)
{
	return !top->entries.count || top->entries.count < top->limit || weight > vec_last(&top->entries)->weight;
}

/* Takes `object` over. */
static void add_entry(struct top *top, const struct stored_binary *binary, json_t *object, uint64_t count,
		      double weight)
{
	json_put(object, "binary", json_text(binary->path));
	json_put(object, "build", json_text(binary->build));
	json_put(object, "samples", json_count(top->kind == COUNT_IP ? count : 0));
	json_put(object, "count", json_count(count));
	json_put(object, "share", json_percent(weight, top->weight));
	json_put_cpu(object, selection_cpu(top->selection, weight));
	vec_push(&top->entries, (struct entry){ object, count, weight, top->arrivals++ });
}

static int add_functions(struct top *top, const struct stored_binary *binary, struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };

	if (selection_load(top->selection, binary, &loaded, err) < 0)
		return err->code;

	CLEANUP(function_heats_clear)
	struct function_heats hottest =
		function_heat_hottest(loaded.layout, &loaded.profile.kinds[top->kind], top->limit);
	size_t entering = 0;

	while (entering < hottest.count && could_enter(top, hottest.items[entering].weight))
		entering++;
	hottest.count = entering;
	vec_each(heat, &hottest)
		add_entry(top, binary, function_describe(loaded.layout, heat->function), heat->count, heat->weight);
	return 0;
}

/* Each host and each run of profd has a JIT binary of its own for a program. They are listed as one. */
static int add_jit_functions(struct top *top, const struct stored_binary *first, struct error *err)
{
	CLEANUP(map_clear) struct map sums = { 0 }; /* by the hash of the name */
	int r = 0;

	vec_each(binary, &top->selection->binaries) {
		CLEANUP(loaded_clear) struct loaded loaded = { 0 };

		if (!stored_binary_is_jit(binary) || !streq(binary->path, first->path))
			continue;
		if (binary < first || (r = selection_load(top->selection, binary, &loaded, err)) < 0)
			break;
		vec_each(count, &loaded.profile.kinds[top->kind]) {
			const struct function *function = layout_find_function(loaded.layout, count->from);
			CLEANUP(freep)
			char *name =
				function ? layout_function_label(loaded.layout, function) : xstrdup("[no symbols]");
			struct entry *sum = map_get(&sums, hash_text(name));

			if (!sum) {
				map_put(&sums, hash_text(name), sum = xcalloc(1, sizeof(*sum)));
				sum->object = json_pack("{so}", "name", json_text(name));
			}
			sum->count = count_add(sum->count, count->count);
			sum->weight += count->weight;
		}
	}
	map_each(slot, &sums) {
		CLEANUP(freep) struct entry *sum = slot->value;

		add_entry(top, first, sum->object, sum->count, sum->weight);
	}
	return r;
}

static bool is_nameless_kernel(const struct stored_binary *binary)
{
	return binary->kind == BINARY_KERNEL && !binary->identified;
}

/* Each recording adds a kernel without names. They cannot be told apart, so they are summed. */
static void fold_nameless_kernels(struct stored_binaries *binaries, enum count_kind kind)
{
	struct stored_binary *first = NULL;

	vec_each(binary, binaries) {
		if (!is_nameless_kernel(binary))
			continue;
		if (!first) {
			first = binary;
			continue;
		}
		first->totals[kind] = count_add(first->totals[kind], binary->totals[kind]);
		first->weights[kind] += binary->weights[kind];
		binary->totals[kind] = 0;
		binary->weights[kind] = 0;
	}
}

static int add_binary(struct top *top, const struct stored_binary *binary, struct error *err)
{
	if (stored_binary_is_jit(binary)) {
		if (add_jit_functions(top, binary, err) < 0)
			return err->code;
	} else if (!binary->totals[top->kind] || !could_enter(top, binary->weights[top->kind]))
		return 0;
	else if (binary->kind == BINARY_ANONYMOUS || binary->kind == BINARY_UNMAPPED || is_nameless_kernel(binary))
		add_entry(top, binary, json_pack("{ss}", "name", "[no symbols]"), binary->totals[top->kind],
			  binary->weights[top->kind]);
	else if (add_functions(top, binary, err) < 0)
		return err->code;

	vec_sort(&top->entries, compare_entries);
	while (top->entries.count > top->limit)
		json_decref(top->entries.items[--top->entries.count].object);
	return 0;
}

int run_top(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	uint64_t limit = 0, total = 0, listed = 0;
	bool inclusive = false, over_time = false;
	const char *by = "function";

	if (query_get_number(query, "limit", 1, MAX_LIMIT, &limit, err) < 0 ||
	    query_get_text(query, "by", &by, err) < 0 || query_get_bool(query, "inclusive", &inclusive, err) < 0 ||
	    query_get_bool(query, "over_time", &over_time, err) < 0)
		return err->code;

	const bool has_rows = inclusive || !streq(by, "function");

	if (over_time && has_rows)
		return error_set(err, -EUSAGE, "--over-time shows the whole selection; leave out --by and --inclusive");
	if (selection_resolve(query, result, &selection, err) < 0)
		return err->code;
	if (over_time)
		return top_over_time(&selection, limit ?: DEFAULT_STEPS, result, err);
	limit = limit ?: DEFAULT_LIMIT;
	if (has_rows)
		return top_rows(&selection, by, inclusive, limit, result, err);

	CLEANUP(top_clear)
	struct top top = { .selection = &selection,
			   .kind = selection.basis.samples ? COUNT_IP : COUNT_RANGE,
			   .limit = limit };

	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
		selection.filter.unwanted[kind] = kind != top.kind;
	fold_nameless_kernels(&selection.binaries, top.kind);
	vec_each(binary, &selection.binaries) {
		top.weight += binary->weights[top.kind];
		total = count_add(total, binary->totals[top.kind]);
	}
	vec_each(binary, &selection.binaries)
		if (add_binary(&top, binary, err) < 0)
			return err->code;

	json_t *functions = json_array();
	double unlisted = top.weight;
	bool weighted = false;

	vec_each(entry, &top.entries) {
		json_array_append(functions, entry->object);
		listed = count_add(listed, entry->count);
		unlisted -= entry->weight;
		weighted |= top.kind == COUNT_IP && selection_period_differs(&selection, entry->weight, entry->count);
	}
	json_put(result, "source", json_text(top.kind == COUNT_IP ? "ip" : "branches"));
	json_put(result, "weighted", json_boolean(weighted));
	json_put(result, "functions", functions);
	json_put(result, "rest",
		 json_pack("{so so}", "count", json_count(total - MIN(listed, total)), "share",
			   json_percent(MAX(unlisted, 0), top.weight)));
	json_put_cpu(json_object_get(result, "rest"), selection_cpu(&selection, MAX(unlisted, 0)));
	return top.kind == COUNT_IP ? top_add_totals(&selection, functions, err) : 0;
}
