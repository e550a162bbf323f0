/* Compares two selections, a program at a time. */
#include <math.h>

#include "analysis/binary/demangle.h"
#include "analysis/binary/survey/stages.h"
#include "analysis/diff/gain.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "worker/coverage/changes.h"
#include "worker/coverage/covered.h"
#include "worker/diff/calls.h"
#include "worker/diff/measure.h"
#include "worker/heat/report.h"

#define DEFAULT_LIMIT 20
#define MAX_LIMIT 100000
#define MAX_REPORTED_PROGRAMS 256
#define WORKING_SET_BLOCK_BYTES 64
#define WORKING_SET_STEPS 3

/* One binary, as each side selects it; NULL for a side that does not. */
struct build {
	const struct stored_binary *on[SIDES];
};

/* The builds that stand for each other. */
struct program {
	VEC(struct build) builds;
	const struct stored_binary *main[SIDES]; /* each side's most sampled */
	struct amount amounts[SIDES];
	bool is_named; /* by --binary */
	double prominence;
};

struct entry {
	json_t *object;
	const struct diff_row *row; /* until it has an object */
	struct amount amounts[SIDES];
	double gain;
	bool significant;
	size_t arrival;
};

struct diff {
	struct diff_sides sides;
	struct diff_scale scale;
	enum measure measure;
	uint64_t limit;
	struct row_ids observed; /* the ids of the binaries that were watched or instrumented */
	VEC(struct program) programs;
	VEC(struct entry) entries;
	uint64_t compared, beyond_noise, significant; /* functions */
	double significant_gain;
};

static void diff_clear(struct diff *diff)
{
	vec_each(program, &diff->programs)
		vec_clear(&program->builds);
	vec_clear(&diff->programs);
	vec_each(entry, &diff->entries)
		json_decref(entry->object);
	vec_clear(&diff->entries);
	vec_clear(&diff->observed);
	diff_sides_clear(&diff->sides);
}

static const struct stored_binary *newest_of(const struct stored_binary *const on[SIDES])
{
	return on[AFTER] ?: on[BEFORE];
}

static struct amount amount_of(const struct diff *diff, const struct stored_binary *binary)
{
	return (struct amount){ binary->totals[diff->sides.kind], binary->weights[diff->sides.kind] };
}

static struct build *find_build(const struct program *program, const struct stored_binary *binary)
{
	vec_each(build, &program->builds)
		if (newest_of(build->on)->id == binary->id)
			return build;
	return NULL;
}

static bool is_named(const struct diff *diff, enum side side, const struct stored_binary *binary)
{
	return binary->id == diff->sides.asked[side].binary_id;
}

static void join(struct diff *diff, struct program *program, enum side side, const struct stored_binary *binary)
{
	struct amount amount = amount_of(diff, binary);

	if (!program) {
		vec_push(&diff->programs, { 0 });
		program = vec_last(&diff->programs);
	}

	struct build *found = find_build(program, binary);

	if (!found) {
		vec_push(&program->builds, { 0 });
		found = vec_last(&program->builds);
	}
	found->on[side] = binary;
	program->is_named |= is_named(diff, side, binary);
	if (!program->main[side] || amount.weight > amount_of(diff, program->main[side]).weight)
		program->main[side] = binary;
	amount_add(&program->amounts[side], amount);
	amount_add(&diff->scale.wholes[side], amount);
}

/* The reasons to take a binary for a build of a program, the best first. */
enum relation {
	BOTH_NAMED,
	SAME_BUILD,
	SAME_PATH,
	SAME_NAME, /* this and the next only for a program that would otherwise have nothing to be compared with */
	SAME_ROLE,
	RELATIONS,
};

static bool is_related(const struct diff *diff, const struct program *program, const struct stored_binary *binary,
		       enum relation relation)
{
	const struct stored_binary *main = newest_of(program->main);

	if (relation == BOTH_NAMED)
		return program->is_named && is_named(diff, BEFORE, binary);
	if (relation == SAME_BUILD)
		return find_build(program, binary);
	if (relation == SAME_PATH)
		return streq(main->path, binary->path) ||
		       (program->main[BEFORE] && streq(program->main[BEFORE]->path, binary->path));
	if (program->main[BEFORE])
		return false;
	if (relation == SAME_NAME)
		return streq(text_basename(main->path), text_basename(binary->path));
	return main->executable && binary->executable;
}

static struct program *find_related(const struct diff *diff, const struct stored_binary *binary, enum relation relation)
{
	vec_each(program, &diff->programs)
		if (is_related(diff, program, binary, relation))
			return program;
	return NULL;
}

static int compare_prominence(const void *left, const void *right)
{
	const struct program *a = left, *b = right;

	return COMPARE(b->is_named, a->is_named) ?: COMPARE(b->prominence, a->prominence) ?: strcmp(newest_of(a->main)->path, newest_of(b->main)->path);
}

static void group_programs(struct diff *diff)
{
	const struct stored_binaries *before = &diff->sides.selections[BEFORE].binaries;
	CLEANUP(freep) bool *placed = xcalloc(before->count + 1, sizeof(*placed));

	vec_each(binary, &diff->sides.selections[AFTER].binaries)
		if (amount_of(diff, binary).count)
			join(diff, find_related(diff, binary, SAME_PATH), AFTER, binary);
	for (enum relation relation = 0; relation <= RELATIONS; relation++) {
		for (size_t i = 0; i < before->count; i++) {
			const struct stored_binary *binary = &before->items[i];

			if (placed[i] || !amount_of(diff, binary).count)
				continue;

			struct program *related =
				find_related(diff, binary, relation == RELATIONS ? SAME_PATH : relation);

			placed[i] = related || relation == RELATIONS;
			if (placed[i])
				join(diff, related, BEFORE, binary);
		}
	}
	vec_each(program, &diff->programs)
		for (enum side side = 0; side < SIDES; side++)
			program->prominence += program->amounts[side].weight / MAX(diff->scale.wholes[side].weight, 1);
	vec_sort(&diff->programs, compare_prominence);
}

/* Of the compared kind alone, where a heatmap would prefer whatever branch records one side has. */
static int put_working_set(json_t *object, const struct profile *profile, enum count_kind kind, struct error *err)
{
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	struct profile alone = { 0 };

	alone.kinds[kind] = profile->kinds[kind];
	heat_collect(&alone, WHOLE_ADDRESS_SPACE, &heat);
	if (heatmap_build(&heat, WORKING_SET_BLOCK_BYTES, &map, err) < 0)
		return err->code;
	return heatmap_report_working_set(&heat, &map, WORKING_SET_STEPS, object, err);
}

static int add_build(struct diff *diff, const struct program *program, const struct build *build,
		     struct diff_table *table, json_t *const objects[SIDES], struct error *err)
{
	const enum side newest = build->on[AFTER] ? AFTER : BEFORE;
	const struct stored_binary *binary = build->on[newest];
	CLEANUP(loaded_clear) struct loaded before = { 0 }, after = { 0 };
	CLEANUP(covered_clear) struct covered covered = { 0 };
	struct loaded *loaded[SIDES] = { &before, &after };
	const struct counts *counts[SIDES] = { 0 };
	bool is_jit = false;

	for (enum side side = 0; side < SIDES; side++) {
		if (!build->on[side])
			continue;
		is_jit = stored_binary_is_jit(binary);
		if (!is_jit && (binary->kind == BINARY_ANONYMOUS || binary->kind == BINARY_UNMAPPED)) {
			diff_table_add_nameless(table, side, amount_of(diff, build->on[side]));
			continue;
		}
		layout_free(TAKE(before.layout));
		if (selection_load(&diff->sides.selections[side], build->on[side], loaded[side], err) < 0)
			return err->code;
		counts[side] = &loaded[side]->profile.kinds[diff->sides.kind];
		if (!is_jit && build->on[side] == program->main[side] &&
		    put_working_set(objects[side], &loaded[side]->profile, diff->sides.kind, err) < 0)
			return err->code;
	}
	if (!loaded[newest]->layout)
		return 0;

	json_t *warnings = diff->sides.query->warnings;
	const size_t warned = json_array_size(warnings);

	/* Source files take a pass over the DWARF, and within one build addresses tell namesakes apart as well. */
	if (is_jit || (!table->several_builds && diff->programs.count > 1 && !program->is_named))
		survey_from_layout(loaded[newest]->layout, &covered.survey);
	else if (covered_load(diff->sides.query, binary, &diff->sides.asked[newest], LOAD_FILE, &covered, err) < 0)
		return err->code;
	/* It is no news that a deploy has replaced the earlier build's file. */
	while (newest == BEFORE && json_array_size(warnings) > warned)
		json_array_remove(warnings, warned);
	diff_table_add(table, &covered.survey, loaded[newest]->layout, counts);
	return 0;
}

static int compare_sizes(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(b->significant, a->significant) ?: COMPARE(fabs(b->gain), fabs(a->gain)) ?: COMPARE(a->arrival, b->arrival);
}

static int compare_gains(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(b->significant, a->significant) ?: COMPARE(b->gain, a->gain) ?: COMPARE(a->arrival, b->arrival);
}

static json_t *json_points(double points)
{
	return json_real(round(points * 1e4) / 1e4 + 0.0); /* adding zero turns -0 into 0 */
}

static json_t *json_cpu(const struct diff *diff, enum side side, double weight)
{
	const struct selection *selections = diff->sides.selections;
	const double seconds = selection_cpu(&selections[side], weight).seconds;

	if (diff->measure == PER_SAMPLE || seconds < 0 || selection_cpu(&selections[!side], 0).seconds < 0)
		return json_null();
	return json_real(round(seconds * 1e6) / 1e6);
}

/* Adds before, after, and how they differ. `objects` borrows the first two. */
static void put_change(json_t *object, const struct amount amounts[SIDES], const struct diff *diff,
		       json_t *objects[SIDES])
{
	const struct diff_scale *scale = &diff->scale;

	for (enum side side = 0; side < SIDES; side++) {
		objects[side] = json_pack("{so so}", "count", json_count(amounts[side].count), "share",
					  json_percent(diff_share(amounts, scale, side), 1));
		json_put(objects[side], "cpu", json_cpu(diff, side, diff_rate(amounts, scale, side)));
		json_put(object, side_name(side), objects[side]);
	}
	json_put(object, "gain", json_points(diff_gain(amounts, scale)));
	json_put(object, "gain_noise", scale->independent ? json_points(diff_gain_noise(amounts, scale)) : json_null());
	json_put(object, "significant", json_boolean(diff_gain_stands_out(amounts, scale)));
	json_put(object, "change", json_points(diff_change(amounts, scale)));
	json_put(object, "noise", scale->independent ? json_points(diff_noise(amounts, scale)) : json_null());
	json_put(object, "within_noise",
		 scale->independent ? json_boolean(!diff_is_beyond_noise(amounts, scale)) : json_null());
}

static json_t *describe_row(const struct diff *diff, const struct program *program, const struct diff_row *row)
{
	CLEANUP(freep) char *name = demangle(row->name);
	json_t *object = json_pack("{so}", "name", json_text(name)), *unused[SIDES];

	if (row->pooled)
		json_put(object, "pooled", json_true());
	else if (*row->file)
		json_put(object, "file", json_text(row->file));
	/* A side without samples of the program may have the function all the same. */
	if (row->only_in && program->main[BEFORE] && program->main[AFTER])
		json_put(object, "only_in", json_string(row->only_in));
	put_change(object, row->amounts, diff, unused);
	json_put(object, "binary", json_text(newest_of(program->main)->path));
	return object;
}

static void list_functions(struct diff *diff, const struct program *program, const struct diff_table *table)
{
	const bool is_full = diff->entries.count == diff->limit;

	vec_each(row, &table->rows) {
		const struct entry entry = { .row = row,
					     .amounts = { row->amounts[BEFORE], row->amounts[AFTER] },
					     .gain = diff_gain(row->amounts, &diff->scale),
					     .significant = diff_gain_stands_out(row->amounts, &diff->scale),
					     .arrival = diff->compared++ };

		diff->beyond_noise += diff_is_beyond_noise(row->amounts, &diff->scale);
		diff->significant += entry.significant;
		diff->significant_gain += entry.significant ? entry.gain : 0;
		if (!is_full || compare_sizes(&entry, &diff->entries.items[diff->limit - 1]) < 0)
			vec_push(&diff->entries, entry);
	}
	vec_sort(&diff->entries, compare_sizes);
	while (diff->entries.count > diff->limit)
		json_decref(diff->entries.items[--diff->entries.count].object);
	vec_each(entry, &diff->entries)
		if (entry->row)
			entry->object = describe_row(diff, program, TAKE(entry->row));
}

static bool is_observed(const struct diff *diff, const struct stored_binary *binary)
{
	vec_each(id, &diff->observed)
		if (*id == binary->id)
			return true;
	return false;
}

/* Without a watch, a state would only say whether a sample happened to fall in a function. */
static int add_coverage(struct diff *diff, const struct program *program, json_t *report, struct error *err)
{
	CLEANUP(covered_clear) struct covered before = { 0 }, after = { 0 };
	struct covered *covered[SIDES] = { &before, &after };
	struct diff_coverage_side sides[SIDES];

	if (!program->main[BEFORE] || !program->main[AFTER] ||
	    !(is_observed(diff, program->main[BEFORE]) || is_observed(diff, program->main[AFTER])))
		return 0;
	for (enum side side = 0; side < SIDES; side++) {
		const struct store_filter *filter = &diff->sides.asked[side];

		if (covered_load(diff->sides.query, program->main[side], filter, LOAD_ALL, covered[side], err) < 0)
			return err->code;
		sides[side] = (struct diff_coverage_side){ &covered[side]->coverage, filter->until_ns };
	}
	json_put(report, "coverage",
		 coverage_changes_describe(sides, program->main[BEFORE]->id == program->main[AFTER]->id, diff->limit));
	return 0;
}

static json_t *describe_program(const struct diff *diff, const struct program *program, json_t *objects[SIDES])
{
	const struct stored_binary *newest = newest_of(program->main);
	json_t *report = json_pack("{so ss}", "path", json_text(newest->path), "kind", binary_kind_name(newest->kind));

	put_change(report, program->amounts, diff, objects);
	for (enum side side = 0; side < SIDES; side++) {
		const struct stored_binary *main = program->main[side];
		json_t *object = objects[side];
		size_t builds = 0;

		vec_each(build, &program->builds)
			builds += !!build->on[side];
		json_put(object, "builds", json_count(builds));
		if (!main)
			continue;
		json_put(object, "path", json_text(main->path));
		json_put(object, "build_id", json_text(main->build_id));
		json_put(object, "build", json_text(main->build));
		json_put(object, "identity", json_text(main->identity));
	}
	return report;
}

static int compare_program(struct diff *diff, const struct program *program, json_t *reports, struct error *err)
{
	CLEANUP(diff_table_clear) struct diff_table table = { .several_builds = program->builds.count > 1 };
	json_t *objects[SIDES];
	json_auto_t *report = describe_program(diff, program, objects);

	/* Each side's main build goes first, as the others are matched against those. */
	for (int mains = 1; mains >= 0; mains--) {
		vec_each(build, &program->builds) {
			bool is_main = (build->on[BEFORE] && build->on[BEFORE] == program->main[BEFORE]) ||
				       (build->on[AFTER] && build->on[AFTER] == program->main[AFTER]);

			if (is_main == mains && add_build(diff, program, build, &table, objects, err) < 0)
				return err->code;
		}
	}
	diff_table_finish(&table);
	list_functions(diff, program, &table);
	if (json_array_size(reports) == MAX_REPORTED_PROGRAMS)
		return 0;
	json_array_append(reports, report);
	return add_coverage(diff, program, report, err);
}

static int add_calls(const struct diff *diff, json_t *functions, json_t *result, struct error *err)
{
	CLEANUP(diff_calls_clear) struct diff_calls calls = { .scale = &diff->scale };
	CLEANUP(program_names_clear) struct program_names names = { 0 };
	CLEANUP(freep) struct amount(*amounts)[SIDES] = xcalloc(diff->entries.count + 1, sizeof(*amounts));
	bool wants_tree = false;

	if (query_get_bool(diff->sides.query, "tree", &wants_tree, err) < 0)
		return err->code;
	if (!wants_tree && !diff->significant)
		return 0;
	vec_each(program, &diff->programs)
		vec_each(build, &program->builds)
			vec_push(&names, { newest_of(build->on)->id, newest_of(program->main)->path,
					   program->builds.count > 1 });
	vec_each(entry, &diff->entries)
		memcpy(amounts[entry - diff->entries.items], entry->amounts, sizeof(entry->amounts));
	if (diff_calls_read(&calls, &diff->sides, &names, err) < 0)
		return err->code;
	diff_calls_put_callers(&calls, functions, (const struct amount(*)[SIDES])amounts);
	return wants_tree ? diff_calls_put_tree(&calls, &diff->sides, result, err) : 0;
}

static json_t *describe_total(const struct diff *diff)
{
	json_t *total = json_object(), *objects[SIDES];

	put_change(total, diff->scale.wholes, diff, objects);
	for (enum side side = 0; side < SIDES; side++) {
		const double weight = diff->scale.wholes[side].weight;

		json_put(objects[side], "cpu_seconds", json_cpu(diff, side, weight));
		json_put(objects[side], "cores",
			 json_cpu(diff, side, weight / MAX(diff->sides.selections[side].basis.period.seconds, 1e-3)));
		if (diff->measure == PER_RUN)
			json_put(objects[side], "runs", json_count((uint64_t)diff->scale.lengths[side]));
	}
	return total;
}

/* A load that varies much hides any change of the whole, but not functions that grew far more than the rest. */
static const char *judge(const struct diff *diff, double percent)
{
	if (diff_gain(diff->scale.wholes, &diff->scale) <= percent)
		return "passed";
	return diff_gain_stands_out(diff->scale.wholes, &diff->scale) || diff->significant_gain > percent
		       ? "failed"
		       : "within-noise";
}

int run_diff(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(diff_clear) struct diff diff = { .limit = DEFAULT_LIMIT };
	json_auto_t *reports = json_array(), *functions = json_array();
	const json_t *gate = json_object_get(query->params, "fail_over");

	if (gate && (!json_is_number(gate) || json_number_value(gate) < 0))
		return error_set(err, -EUSAGE, "fail_over must be a number of percent, from 0");
	if (query_get_number(query, "limit", 1, MAX_LIMIT, &diff.limit, err) < 0 ||
	    diff_sides_resolve(query, result, &diff.sides, err) < 0)
		return err->code;
	diff.scale.independent = diff.sides.kind == COUNT_IP;
	diff.observed = store_observed_binaries(query->store, &(struct store_filter){ 0 });
	group_programs(&diff);
	if (diff_choose_measure(&diff.sides, &diff.scale, &diff.measure, err) < 0)
		return err->code;
	vec_each(program, &diff.programs)
		if (compare_program(&diff, program, reports, err) < 0)
			return err->code;
	vec_sort(&diff.entries, compare_gains);
	vec_each(entry, &diff.entries)
		json_array_append(functions, entry->object);
	if (add_calls(&diff, functions, result, err) < 0)
		return err->code;
	json_put(result, "per", json_text(measure_name(diff.measure)));
	json_put(result, "total", describe_total(&diff));
	if (gate)
		json_put(result, "gate",
			 json_pack("{sf ss}", "fail_over", json_number_value(gate), "outcome",
				   judge(&diff, json_number_value(gate))));
	json_put(result, "significant", json_count(diff.significant));
	json_put(result, "significant_gain", json_points(diff.significant_gain));
	json_object_set(result, "functions", functions);
	json_put(result, "compared", json_count(diff.compared));
	json_put(result, "beyond_noise", diff.scale.independent ? json_count(diff.beyond_noise) : json_null());
	json_object_set(result, "binaries", reports);
	return store_check(query->store, err);
}
