#include "analysis/diff/diff.h"

#include <math.h>

#include "analysis/heat/function_heat.h"

double diff_share(const struct amount amounts[SIDES], const struct diff_scale *scale, enum side side)
{
	return scale->wholes[side].weight > 0 ? amounts[side].weight / scale->wholes[side].weight : 0;
}

double diff_change(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	return 100 * (diff_share(amounts, scale, AFTER) - diff_share(amounts, scale, BEFORE));
}

/* Samples with a longer period than the average count as fewer independent draws. */
double diff_noise(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	double draws[SIDES], hits = 0;

	for (enum side side = 0; side < SIDES; side++) {
		const struct amount *whole = &scale->wholes[side], *own = &amounts[side];

		draws[side] = MAX((double)whole->count, 1);
		if (own->weight > 0)
			draws[side] = MIN(draws[side], whole->weight / own->weight * (double)own->count);
		hits += draws[side] * diff_share(amounts, scale, side);
	}

	double pooled = MIN(hits / (draws[BEFORE] + draws[AFTER]), 1);
	double step = 1 / draws[BEFORE] + 1 / draws[AFTER];

	/* Yates's correction: without it, one sample on the smaller side would be a finding. */
	return 100 * (NOISE_DEVIATIONS * sqrt(pooled * (1 - pooled) * step) + step / 2);
}

bool diff_is_beyond_noise(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	return scale->independent && fabs(diff_change(amounts, scale)) > diff_noise(amounts, scale);
}

static uint32_t new_id(struct diff_table *table)
{
	uint32_t id = (uint32_t)table->functions.count;

	vec_push(&table->functions, { .parent = id });
	return id;
}

static struct diff_row *row_of(struct diff_table *table, uint32_t id, const char *name, const char *file)
{
	struct diff_function *function = &table->functions.items[id];

	if (!function->row) {
		vec_push(&table->rows, { .name = xstrdup(name), .file = xstrdup(file), .id = id });
		function->row = (uint32_t)table->rows.count;
	}
	return &table->rows.items[function->row - 1];
}

/* The row of code that no survey holds. Whether a build has such code is not known, so it is never new or gone. */
static struct diff_row *loose_row(struct diff_table *table, const char *name)
{
	uint64_t key = hash_text(name);

	for (uintptr_t row; (row = (uintptr_t)map_get(&table->loose, key)); key++)
		if (streq(table->rows.items[row - 1].name, name))
			return &table->rows.items[row - 1];

	struct diff_row *row = row_of(table, new_id(table), name, "");

	vec_last(&table->functions)->present[BEFORE] = vec_last(&table->functions)->present[AFTER] = true;
	map_put(&table->loose, key, (void *)(uintptr_t)table->rows.count);
	return row;
}

void diff_table_add_nameless(struct diff_table *table, enum side side, struct amount amount)
{
	if (amount.count)
		amount_add(&loose_row(table, NO_SYMBOLS)->amounts[side], amount);
}

static struct diff_row *find_row(struct diff_table *table, const struct diff_anchor *build, const struct layout *layout,
				 const struct function *function)
{
	const struct survey *survey = &build->survey;

	if (!function)
		return loose_row(table, layout->functions.count ? NO_FUNCTION : NO_SYMBOLS);

	uint32_t position = survey_find(survey, function->vaddr);
	const struct surveyed_function *leader =
		position == SURVEY_NONE ? NULL : &survey->functions.items[survey->functions.items[position].leader];
	const char *name = leader ? survey_string(survey, leader->source_name ?: leader->name) : "";

	if (*name)
		return row_of(table, build->first_id + leader->leader, name, survey_string(survey, leader->file));
	/* An address means nothing in another build. */
	if (!function->name && table->several_builds)
		return loose_row(table, UNNAMED_FUNCTIONS);

	CLEANUP(freep) char *label = layout_function_label(layout, function);

	return loose_row(table, label);
}

static struct diff_function *root_of(const struct diff_table *table, uint32_t id)
{
	struct diff_function *functions = table->functions.items;

	while (functions[id].parent != id)
		id = functions[id].parent = functions[functions[id].parent].parent;
	return &functions[id];
}

struct joining {
	struct diff_table *table;
	uint32_t our_first_id, their_first_id;
};

/* Even a doubtful match joins: a sum of namesakes is true, while a wrong pairing would show changes that are not. */
static void join_match(void *context, struct function_match match)
{
	const struct joining *joining = context;
	struct diff_function *ours = root_of(joining->table, joining->our_first_id + match.ours);
	struct diff_function *theirs = root_of(joining->table, joining->their_first_id + match.theirs);

	ours->parent = theirs->parent;
	theirs->pooled |= ours->pooled || !match.certain;
	for (enum side side = 0; side < SIDES; side++)
		theirs->present[side] |= ours->present[side];
}

static void anchor_clear(struct diff_anchor *anchor)
{
	survey_clear(&anchor->survey);
	matched_names_clear(&anchor->names);
}

void diff_table_add(struct diff_table *table, struct survey *survey, const struct layout *layout,
		    const struct counts *const counts[SIDES])
{
	struct diff_anchor build = { .survey = *survey, .first_id = (uint32_t)table->functions.count };

	*survey = (struct survey){ 0 };
	for (size_t i = 0; i < build.survey.functions.count; i++) {
		new_id(table);
		for (enum side side = 0; side < SIDES; side++)
			vec_last(&table->functions)->present[side] = counts[side];
	}
	if (table->several_builds)
		build.names = matched_names_of(&build.survey);
	for (size_t i = 0; i < table->anchor_count; i++)
		function_match_all(&build.names, &table->anchors[i].names, join_match,
				   &(struct joining){ table, build.first_id, table->anchors[i].first_id });
	for (enum side side = 0; side < SIDES; side++) {
		if (!counts[side])
			continue;

		CLEANUP(function_heats_clear)
		struct function_heats heats = function_heat_hottest(layout, counts[side], SIZE_MAX);

		table->stripped[side] |= !build.survey.has_symbols;
		vec_each(heat, &heats)
			amount_add(&find_row(table, &build, layout, heat->function)->amounts[side],
				   (struct amount){ heat->count, heat->weight });
	}
	if (table->anchor_count == DIFF_ANCHORS)
		anchor_clear(&table->anchors[--table->anchor_count]);
	table->anchors[table->anchor_count++] = build;
}

/* Leaves one row for each tree: the first. */
static void merge_rows(struct diff_table *table)
{
	size_t kept = 0;

	vec_each(function, &table->functions)
		function->row = 0;
	vec_each(row, &table->rows) {
		struct diff_function *root = root_of(table, row->id);

		if (!root->row) {
			table->rows.items[kept++] = *row;
			root->row = (uint32_t)kept;
			continue;
		}
		for (enum side side = 0; side < SIDES; side++)
			amount_add(&table->rows.items[root->row - 1].amounts[side], row->amounts[side]);
		free(row->name);
		free(row->file);
	}
	table->rows.count = kept;
}

void diff_table_finish(struct diff_table *table)
{
	merge_rows(table);
	vec_each(row, &table->rows) {
		const struct diff_function *root = root_of(table, row->id);
		enum side side = root->present[AFTER] ? AFTER : BEFORE;

		row->pooled = root->pooled;
		if (table->several_builds && root->present[BEFORE] != root->present[AFTER] && !table->stripped[!side])
			row->only_in = side_name(side);
	}
}

void diff_table_clear(struct diff_table *table)
{
	vec_each(row, &table->rows) {
		free(row->name);
		free(row->file);
	}
	vec_clear(&table->rows);
	vec_clear(&table->functions);
	map_clear(&table->loose);
	while (table->anchor_count)
		anchor_clear(&table->anchors[--table->anchor_count]);
}
