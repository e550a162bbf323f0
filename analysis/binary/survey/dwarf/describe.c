#include "analysis/binary/survey/dwarf/state.h"

uint32_t walk_keep_path(struct dwarf_walk *walk, const char *path)
{
	const size_t length = strlen(path);
	const uint64_t hash = hash_bytes(path, length);
	uint32_t offset = (uint32_t)(size_t)map_get(&walk->paths, hash);

	if (!offset || !streq(survey_string(&walk->s->survey, offset), path)) {
		offset = string_table_add(&walk->s->survey.strings, path, length);
		if (offset)
			map_put(&walk->paths, hash, as_value(offset));
	}
	return offset;
}

/* With line tables only, Clang writes no DIE for a function unless something is inlined into it. */
static void describe_from_cu(struct dwarf_walk *walk, uint32_t position)
{
	struct surveyed_function *function = &walk->s->survey.functions.items[position];
	struct function_notes *notes = &walk->s->notes[position];
	struct source_line row;
	size_t index;

	if (!debug_info_find_cu(walk->info, function->vaddr, &index))
		return;

	Dwarf_Die cu = debug_info_cu(walk->info, index);

	notes->cu = (uint32_t)index + 1;
	if (!walk->cu_notes[index].lacks_dies && !walk->damaged) {
		function->flags |= SURVEYED_HAS_DWARF;
		cu_notes_describe(&walk->cu_notes[index], &cu, notes);
	}
	if (!function->file && debug_info_line(walk->info, function->vaddr, &row) && row.line) {
		function->file = walk_keep_path(walk, row.file);
		function->line = function->last_line = row.line;
	}
}

static void describe_from_origin(struct dwarf_walk *walk, const struct origin *origin, uint32_t position)
{
	struct function_notes *notes = &walk->s->notes[position];

	if (walk->s->survey.functions.items[position].flags & SURVEYED_HAS_DWARF)
		notes->is_described |= walk->cu_notes[origin->cu - 1].has_types;
	notes->is_shared |= origin->is_shared;
	notes->is_external |= origin->is_external;
	notes->is_virtual |= origin->is_virtual;
	notes->is_lambda |= origin->is_artificial && is_lambda(origin);
	notes->is_implicit |= origin->is_implicit;
	notes->is_written |= !origin->is_implicit;
}

static void describe_from_origins(struct dwarf_walk *walk)
{
	const bool is_whole = !walk->lacks_parts && !debug_info_lacking_common(walk->info);

	map_each(slot, &walk->origins) {
		const struct origin *origin = slot->value;

		vec_each(position, &origin->entries)
			describe_from_origin(walk, origin, *position);
	}
	for (size_t i = 0; i < walk->s->survey.functions.count; i++) {
		struct function_notes *notes = &walk->s->notes[i];

		notes->is_described =
			is_whole && (notes->is_described || (notes->is_from_gcc_lto && notes->was_merged));
	}
}

/* Names are told apart by where they are defined. A folded function's DIE says that of one of its names only. */
static void place_names(struct dwarf_walk *walk)
{
	struct surveying *s = walk->s;
	CLEANUP(freep) const struct origin **origins = xcalloc(s->survey.functions.count + 1, sizeof(struct origin *));

	map_each(slot, &walk->origins) {
		const struct origin *origin = slot->value;

		vec_each(position, &origin->entries) {
			const struct origin *rival = origins[*position];

			if (!origin->is_artificial && (!rival || rival->place < origin->place))
				origins[*position] = origin;
		}
	}
	vec_each(name, &s->names) {
		const struct origin *origin = origins[name->function];

		if (origin && (origin->key == name->key || !s->survey.functions.items[name->function].alias_count))
			name->place = origin->place;
	}
}

/* Good enough to tell that two copies come from one header, but no match for the place in a DIE. */
static void place_names_by_line_table(struct surveying *s)
{
	vec_each(name, &s->names) {
		const struct surveyed_function *function = &s->survey.functions.items[name->function];

		if (!name->place && !name->is_derived && function->file && !function->alias_count)
			name->place = surveying_hash_place(survey_string(&s->survey, function->file), function->line);
	}
}

void walk_describe_functions(struct dwarf_walk *walk)
{
	struct surveying *s = walk->s;

	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		describe_from_cu(walk, i);
		s->survey.has_dwarf |= !!(s->survey.functions.items[i].flags & SURVEYED_HAS_DWARF);
	}
	place_names(walk);
	surveying_match_origins(s, &walk->origins);
	describe_from_origins(walk);
	place_names_by_line_table(s);
}
