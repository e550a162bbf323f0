/* One walk over the DIEs: where each function is defined, and what was inlined into it. */
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/dwarf/state.h"

/* DIEs that nest deeper count as damage. */
#define DEPTH_MAX 1024

/* Some producers pad a CU after its last DIE. */
#define CU_PADDING_MAX 8

/* The function whose DIE the walk is in. */
struct scope {
	const struct origin *origin;
	struct positions functions; /* its code: one function, unless it is split or folded */
	uint32_t line_limit;	    /* where the next function that is inlined here begins in the same file */
	uint32_t last_call_line;
};

static void dwarf_walk_clear(struct dwarf_walk *walk)
{
	map_each(slot, &walk->origins) {
		struct origin *origin = slot->value;

		positions_clear(&origin->entries);
		positions_clear(&origin->hosts);
		free(origin);
	}
	map_clear(&walk->origins);
	map_clear(&walk->cus);
	map_clear(&walk->importers);
	map_clear(&walk->definitions);
	split_files_clear(&walk->split_files);
	map_clear(&walk->paths);
	free(walk->cu_notes);
	debug_info_free(walk->info);
}

static bool is_named_by(const struct surveying *s, uint32_t position, const struct origin *origin)
{
	each_name_with_key(name, s, origin->key)
		if (name->function == position && name->name == s->survey.functions.items[position].name)
			return true;
	return false;
}

/* The last of its own lines that has code. Those from `line_limit` on are of functions inlined into it. */
static uint32_t find_last_line(struct dwarf_walk *walk, const struct surveyed_function *function,
			       const struct scope *scope)
{
	uint32_t last = MAX(scope->origin->line, scope->last_call_line);
	struct source_line row;

	for (uint64_t vaddr = function->vaddr;
	     vaddr - function->vaddr < function->size && debug_info_line(walk->info, vaddr, &row) && row.end > vaddr;
	     vaddr = row.end) {
		if (row.line > last && row.line < scope->line_limit && row.file == scope->origin->file)
			last = row.line;
	}
	return last;
}

/* Of the definitions that were folded into one function, that of its own name is the one to show. */
static void set_location(struct dwarf_walk *walk, uint32_t position, const struct scope *scope)
{
	struct surveyed_function *function = &walk->s->survey.functions.items[position];

	if (!scope->origin->place ||
	    (function->file && (!function->alias_count || !is_named_by(walk->s, position, scope->origin))))
		return;

	const uint32_t file = walk_keep_path(walk, scope->origin->file);

	if (file == function->file && scope->origin->line == function->line)
		return;
	function->file = file;
	function->line = scope->origin->line;
	function->last_line = find_last_line(walk, function, scope);
}

struct function_search {
	struct dwarf_walk *walk;
	struct origin *origin;
	struct positions *found;
};

static void add_function_at(uint64_t start, uint64_t end, void *context)
{
	struct function_search *search = context;
	struct surveying *s = search->walk->s;
	const uint32_t position = start < end && debug_info_is_code(search->walk->info, start)
					  ? survey_find(&s->survey, start)
					  : SURVEY_NONE;

	if (position == SURVEY_NONE || (search->found->count && *vec_last(search->found) == position))
		return;
	s->notes[position].has_subprogram = true;
	vec_push(search->found, position);
	vec_push(&search->origin->entries, position);
}

static void find_functions(struct dwarf_walk *walk, Dwarf_Die *die, struct origin *origin, struct positions *ret)
{
	struct surveying *s = walk->s;

	if (!split_cu_ranges(walk->split, die, add_function_at, &(struct function_search){ walk, origin, ret }))
		walk->lacks_parts = true;
	if (ret->count)
		return;
	/* lld treats the DWARF of a function that it folded into another as discarded. Its name lives on. */
	each_name_with_key(name, s, origin->key)
		if (s->survey.functions.items[name->function].alias_count)
			vec_push(ret, name->function);
}

static const uint8_t *walk_children(struct dwarf_walk *walk, Dwarf_Die *parent, struct scope *scope, bool in_inlined,
				    unsigned depth);

static void note_types(struct dwarf_walk *walk, Dwarf_Die *die)
{
	struct cu_notes *cu = &walk->cu_notes[walk->cu];

	cu->has_types = cu->has_types || dwarf_hasattr(die, DW_AT_type) || dwarf_hasattr(die, DW_AT_prototyped);
}

/* Returns as walk_children(). */
static const uint8_t *visit_subprogram(struct dwarf_walk *walk, Dwarf_Die *die, unsigned depth)
{
	if (dwarf_hasattr(die, DW_AT_declaration))
		return NULL;
	note_types(walk, die);
	walk->cu_notes[walk->cu].lists_calls |=
		dwarf_hasattr(die, DW_AT_call_all_calls) || dwarf_hasattr(die, DW_AT_GNU_all_call_sites);

	struct origin *origin = walk_origin_of(walk, die);
	struct scope scope = { .origin = origin, .line_limit = UINT32_MAX };

	if (walk_is_spare_copy(walk, die, origin)) {
		free(map_remove(&walk->origins, origin->die_key));
		return NULL;
	}
	if (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges))
		find_functions(walk, die, origin, &scope.functions);
	else
		origin->lacks_code = true;

	const uint8_t *end = walk_children(walk, die, &scope, false, depth + 1);

	walk->cu_notes[walk->cu].own_functions += scope.functions.count && !origin->is_shared && !origin->is_implicit;
	vec_each(position, &scope.functions) {
		const struct surveyed_function *function = &walk->s->survey.functions.items[*position];
		size_t home;

		set_location(walk, *position, &scope);
		if (!origin->is_shared && debug_info_find_cu(walk->info, function->vaddr, &home) && home != walk->cu)
			walk->cu_notes[walk->cu].has_hidden_callers = true;
	}
	positions_clear(&scope.functions);
	return end;
}

static bool in_own_file(const struct scope *scope, const char *file)
{
	return file && file == scope->origin->file;
}

/* Its ranges do not matter: a copy with no instruction left has run all the same. */
static void visit_inlined(struct dwarf_walk *walk, Dwarf_Die *die, struct scope *scope, bool in_inlined)
{
	struct origin *origin = walk_origin_of(walk, die);
	Dwarf_Attribute attribute;

	if (!origin->hosts.count || *vec_last(&origin->hosts) != *vec_last(&scope->functions))
		vec_each(position, &scope->functions)
			vec_push(&origin->hosts, *position);
	if (origin->line > scope->origin->line && !is_lambda(origin) && in_own_file(scope, origin->file))
		scope->line_limit = MIN(scope->line_limit, origin->line);
	if (!in_inlined && origin->line != scope->origin->line &&
	    in_own_file(scope, walk_file_of(walk, die, DW_AT_call_file)))
		scope->last_call_line =
			MAX(scope->last_call_line, debug_info_number(dwarf_attr(die, DW_AT_call_line, &attribute)));
}

/* What is imported must be a CU, or a partial unit that list_units() has found for this one. */
static void note_import(struct dwarf_walk *walk, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die unit;

	walk->lacks_parts |= !debug_info_follow(dwarf_attr(die, DW_AT_import, &attribute), &unit) ||
			     (walk->cu < debug_info_cu_count(walk->info) && !map_get(&walk->cus, (uintptr_t)unit.cu) &&
			      (size_t)map_get(&walk->importers, (uintptr_t)unit.cu) != walk->cu + 1);
}

/* Returns as walk_children(). */
static const uint8_t *visit(struct dwarf_walk *walk, Dwarf_Die *die, struct scope *scope, bool in_inlined,
			    unsigned depth)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_subprogram:
		return visit_subprogram(walk, die, depth);
	case DW_TAG_inlined_subroutine:
		if (scope && scope->functions.count)
			visit_inlined(walk, die, scope, in_inlined);
		return walk_children(walk, die, scope, true, depth + 1);
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type: /* in Rust, they have methods */
		return walk_children(walk, die, scope, in_inlined, depth + 1);
	case DW_TAG_imported_unit:
		note_import(walk, die);
		return NULL;
	case DW_TAG_variable:
		if (!scope && dwarf_hasattr(die, DW_AT_location) && has_flag(die, DW_AT_external) &&
		    !has_flag(die, DW_AT_artificial))
			walk->cu_notes[walk->cu].has_hidden_callers = true;
		/* fall through */
	case DW_TAG_formal_parameter:
		note_types(walk, die);
		return NULL;
	default:
		return NULL;
	}
}

/*
 * Returns where the children end, or NULL if that is not known. Damage can look like an early end, which shows when the
 * parent's sibling does not follow.
 */
static const uint8_t *walk_children(struct dwarf_walk *walk, Dwarf_Die *parent, struct scope *scope, bool in_inlined,
				    unsigned depth)
{
	Dwarf_Die die, next = { 0 };
	int r = depth < DEPTH_MAX ? dwarf_child(parent, &die) : -1;

	for (; r == 0; die = next) {
		const uint8_t *end = visit(walk, &die, scope, in_inlined, depth);

		r = dwarf_siblingof(&die, &next);
		walk->damaged |= end && next.addr && end != next.addr;
	}
	if (r < 0 && errno == ENOMEM)
		out_of_memory();
	walk->damaged |= r < 0;
	return r > 0 && next.addr ? (const uint8_t *)next.addr + 1 : NULL;
}

static void walk_unit(struct dwarf_walk *walk, Dwarf_Die *unit)
{
	const Dwarf_Off offset = dwarf_dieoffset(unit);
	const uint8_t *end = walk_children(walk, unit, NULL, false, 0);
	Dwarf_Off next;

	if (end && dwarf_next_unit(dwarf_cu_getdwarf(unit->cu), offset - dwarf_cuoffset(unit), &next, NULL, NULL, NULL,
				   NULL, NULL, NULL, NULL) == 0)
		walk->damaged |= offset + (Dwarf_Off)(end - (const uint8_t *)unit->addr) + CU_PADDING_MAX < next;
}

/* Lists a CU and the partial units that it imports, and makes it their owner. */
static void list_units(struct dwarf_walk *walk, size_t index, struct dies *ret)
{
	debug_info_list_units(walk->info, index, ret);
	for (size_t i = 1; i < ret->count; i++)
		map_put(&walk->importers, (uintptr_t)ret->items[i].cu, as_value(index + 1));
}

/* A CU may refer to any other's DIEs, so all are known before the first is walked. */
static void introduce_cu(struct dwarf_walk *walk, size_t index)
{
	CLEANUP(dies_clear) struct dies units = { 0 };

	list_units(walk, index, &units);
	map_put(&walk->cus, (uintptr_t)units.items->cu, as_value(index + 1));
	walk->cu_notes[index] = cu_notes_start(&walk->s->survey, walk->info, units.items, units.items);
}

/* False if its split part is not to be had. */
static bool walk_split_cu(struct dwarf_walk *walk, Dwarf_Die *skeleton)
{
	struct split_cu split;

	if (split_cu_open(walk->info, &walk->split_files, skeleton, &split) < 0)
		return false;
	walk->cu_notes[walk->cu] = cu_notes_start(&walk->s->survey, walk->info, skeleton, &split.image.cu);
	walk->split = &split;
	walk_unit(walk, &split.image.cu);
	walk->split = NULL;
	split_image_clear(&split.image);
	return true;
}

static void walk_cu(struct dwarf_walk *walk, size_t index)
{
	CLEANUP(dies_clear) struct dies units = { 0 };

	walk->cu = index;
	map_clear(&walk->definitions);
	list_units(walk, index, &units);
	if (dwarf_hasattr(units.items, DW_AT_dwo_name) || dwarf_hasattr(units.items, DW_AT_GNU_dwo_name)) {
		if (walk_split_cu(walk, units.items))
			return;
		walk->cu_notes[index].lacks_dies = true;
	}
	/* The common file comes last, for walk_is_spare_copy(). */
	vec_each(unit, &units)
		if (!is_in_other_file(walk, unit))
			walk_unit(walk, unit);
	vec_each(unit, &units)
		if (is_in_other_file(walk, unit))
			walk_unit(walk, unit);
}

/*
 * If dwz leaves the first DIE of a partial unit in its CU, it writes no import, though it may have taken the others
 * away. So a unit that nobody imports may still hold the only sign that one of our functions was inlined.
 */
static void walk_strays(struct dwarf_walk *walk)
{
	Dwarf *common = dwarf_getalt(debug_info_image(walk->info)->dwarf);
	Dwarf_Die unit;

	walk->cu = debug_info_cu_count(walk->info);
	walk->cu_notes[walk->cu].name = "";
	for (Dwarf_CU *handle = NULL; dwarf_get_units(common, handle, &handle, NULL, NULL, &unit, NULL) == 0;)
		if (!map_get(&walk->importers, (uintptr_t)handle))
			walk_unit(walk, &unit);
}

void surveying_read_dwarf(struct surveying *s)
{
	CLEANUP(dwarf_walk_clear) struct dwarf_walk walk = { .s = s, .info = debug_info_open(s->file) };
	const size_t count = walk.info ? debug_info_cu_count(walk.info) : 0;

	if (!count)
		return;
	walk.split_files.file = s->file;
	walk.cu_notes = xcalloc(count + 1, sizeof(*walk.cu_notes));
	for (size_t i = 0; i < count; i++)
		introduce_cu(&walk, i);
	for (size_t i = 0; i < count; i++) {
		walk_cu(&walk, i);
		debug_info_drop_lines(walk.info);
	}
	if (debug_info_common_is_relative(walk.info))
		walk_strays(&walk);
	cu_notes_settle(walk.cu_notes, count);
	walk_describe_functions(&walk);
}
