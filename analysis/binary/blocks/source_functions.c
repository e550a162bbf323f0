/* Which source functions may have run outside the copies that we know of. */
#include "analysis/binary/blocks/source_map.h"
#include "analysis/binary/survey/internal.h"

#define LARGE_BYTES 128
#define LARGE_PURE_BYTES 512
#define FIRST_STATEMENT_LINES 2 /* below the function's name */

static void add_doubt(struct mapped_source *function, enum doubt doubt)
{
	function->doubt = MAX(function->doubt, doubt);
}

/* Its line is the declared one, or else its first with code. */
static void find_extents(struct source_map *map)
{
	CLEANUP(freep) uint32_t *first = xcalloc(map->functions.count + 1, sizeof(*first));

	vec_each(innermost, &map->pieces) {
		struct piece piece = *innermost;

		do {
			const uint32_t position = map->copies.items[piece.place.copy].function;
			struct mapped_source *function = &map->functions.items[position];

			if (!piece.place.line || source_map_is_foreign(map, &piece))
				continue;
			function->file = function->file ?: piece.file;
			function->last_line = MAX(function->last_line, piece.place.line);
			first[position] = MIN(first[position] ?: UINT32_MAX, piece.place.line);
		} while (source_map_step_out(map, &piece));
	}
	vec_each(function, &map->functions) {
		function->line = function->line ?: first[function - map->functions.items];
		function->last_line = MAX(function->last_line, function->line);
	}
}

static bool is_in_header(const struct survey *survey, const struct mapped_source *function)
{
	const char *extension = strrchr(survey_string(survey, function->file), '.') ?: "";

	return !starts_with(extension, ".c") && !streq(extension, ".go");
}

/* The first line of a copy that calls or branches, and whether it begins with a call. */
struct opening {
	uint32_t line, block;
	bool calls;
};

/* Constant arguments may have removed the tests before a call from each inlined copy. Only its own code has them all.
 */
static bool begins_with_call(const struct source_map *map, const struct placed_copy *copy,
			     const struct opening *opening)
{
	const struct mapped_source *function = &map->functions.items[copy->function];

	return opening->calls &&
	       (function->leader != SURVEY_NONE || opening->line <= function->line + FIRST_STATEMENT_LINES);
}

/* Returns, by function, whether it may have been inlined and can be left before it makes a call. */
static bool *find_quiet_ways(const struct source_map *map)
{
	CLEANUP(freep) struct opening *openings = xcalloc(map->copies.count + 1, sizeof(*openings));
	bool *is_quiet = xcalloc(map->functions.count + 1, sizeof(bool));

	vec_each(innermost, &map->pieces) {
		struct piece piece = *innermost;

		if (!(piece.flags & (PIECE_CALLS | PIECE_BRANCHES)))
			continue;
		do {
			struct opening *first = &openings[piece.place.copy];
			const bool calls = piece.flags & PIECE_CALLS;

			if (!piece.place.line || source_map_is_foreign(map, &piece))
				continue;
			if (!first->line || piece.place.line < first->line)
				*first = (struct opening){ piece.place.line, piece.block, calls };
			else if (piece.place.line == first->line && !calls && piece.block != first->block)
				first->calls = false;
		} while (source_map_step_out(map, &piece));
	}
	vec_each(copy, &map->copies)
		is_quiet[copy->function] |= (copy->call.copy != COPY_NONE || copy->may_be_inlined) &&
					    !begins_with_call(map, copy, &openings[copy - map->copies.items]);
	return is_quiet;
}

/*
 * Whatever a function's size, a call whose arguments lead it past all of its own calls can vanish, and its DIE with it.
 * As in the survey, a large C function is still judged as a whole, since no program that calls it builds without it.
 */
static void doubt_only_inlined(struct source_map *map, const bool *is_quiet)
{
	CLEANUP(freep) bool *is_large = xcalloc(map->functions.count + 1, sizeof(bool));
	bool has_undescribed = false;

	vec_each(code, &map->survey->functions)
		has_undescribed |= code->flags & SURVEYED_UNDESCRIBED;
	for (size_t i = map->copies.count; i--;) {
		const struct placed_copy *copy = &map->copies.items[i];

		is_large[copy->function] |= copy->bytes > (copy->calls ? LARGE_BYTES : LARGE_PURE_BYTES);
		if (copy->call.copy != COPY_NONE) {
			map->copies.items[copy->call.copy].bytes += copy->bytes;
			map->copies.items[copy->call.copy].calls |= copy->calls;
		}
	}
	vec_each(function, &map->functions) {
		const size_t i = (size_t)(function - map->functions.items);

		if (function->leader != SURVEY_NONE)
			continue;
		if (is_quiet[i] && !(is_large[i] && ends_with(survey_string(map->survey, function->file), ".c")))
			add_doubt(function, DOUBT_WITHOUT_CALLS);
		if (has_undescribed && is_in_header(map->survey, function))
			add_doubt(function, DOUBT_ALL);
		function->is_traceless |= function->is_implicit || go_name_is_closure(function->name);
	}
}

static uint64_t guest_key(const struct source_map *map, uint32_t function, uint32_t host)
{
	return (uint64_t)function << 32 | map->survey->functions.items[host].leader;
}

/* The survey knows of hosts that show no copy, such as those that may have evaluated a call away. */
static void doubt_by_survey(struct source_map *map)
{
	const struct survey *survey = map->survey;
	CLEANUP(freep) uint16_t *flags = xcalloc(survey->functions.count + 1, sizeof(*flags)); /* by leader */
	CLEANUP(map_clear) struct map guests = { 0 };

	vec_each(code, &survey->functions)
		flags[code->leader] |= code->flags;
	vec_each(copy, &map->copies)
		map_put(&guests, guest_key(map, copy->function, survey->blocks.blocks.items[copy->entry].function),
			copy);
	vec_each(function, &map->functions) {
		if (function->leader == SURVEY_NONE)
			continue;

		const uint32_t position = (uint32_t)(function - map->functions.items);
		const struct surveyed_function *code = &survey->functions.items[function->leader];

		if (flags[function->leader] & SURVEYED_INLINING_UNKNOWN)
			add_doubt(function, DOUBT_ALL);
		if (flags[function->leader] & SURVEYED_MAY_BE_INLINED)
			add_doubt(function, DOUBT_WITHOUT_CALLS);
		function->is_traceless = function->doubt;
		for (uint32_t i = 0; i < code->host_count; i++) {
			const uint32_t host = survey->hosts.items[code->first_host + i];
			const uint32_t entry = block_table_find(&survey->blocks, survey->functions.items[host].vaddr);

			if (map_get(&guests, guest_key(map, position, host)))
				continue;
			add_doubt(function, code->flags & SURVEYED_POSSIBLE_HOSTS ? DOUBT_WITHOUT_CALLS : DOUBT_ALL);
			if (entry == BLOCK_NONE)
				function->is_traceless = true;
			else
				vec_push(&map->hints, { entry, function->file, function->line, position });
		}
	}
}

/*
 * A doubt about one function of a group is a doubt about the lines of all. Those that exist only inlined are one
 * function to the user, and are not dead by themselves if another has code of its own.
 */
static void spread_in_groups(struct source_map *map)
{
	struct mapped_source *functions = map->functions.items;
	CLEANUP(freep) bool *has_own = xcalloc(map->functions.count + 1, sizeof(bool));

	vec_each(function, &map->functions) {
		add_doubt(&functions[function->group], function->doubt);
		has_own[function->group] |= function->leader != SURVEY_NONE;
	}
	vec_each(function, &map->functions) {
		function->doubt = functions[function->group].doubt;
		if (function->leader == SURVEY_NONE)
			function->is_traceless |= function->doubt || has_own[function->group];
		if (!has_own[function->group])
			functions[function->group].last_line =
				MAX(functions[function->group].last_line, function->last_line);
	}
	vec_each(copy, &map->copies)
		if (!has_own[functions[copy->function].group])
			copy->function = functions[copy->function].group;
	vec_each(hint, &map->hints)
		if (!has_own[functions[hint->function].group])
			hint->function = functions[hint->function].group;
}

/* Without the lines of a quiet way, a program still builds. This comes last, so that it puts no function in doubt. */
static void doubt_quiet_ways(struct source_map *map, const bool *is_quiet)
{
	struct mapped_source *functions = map->functions.items;

	vec_each(function, &map->functions)
		if (is_quiet[function - functions])
			add_doubt(&functions[function->group], DOUBT_WITHOUT_CALLS);
	vec_each(function, &map->functions)
		function->doubt = functions[function->group].doubt;
}

void source_map_doubt_functions(struct source_map *map)
{
	find_extents(map);

	CLEANUP(freep) bool *is_quiet = find_quiet_ways(map);

	doubt_only_inlined(map, is_quiet);
	doubt_by_survey(map);
	spread_in_groups(map);
	doubt_quiet_ways(map, is_quiet);
}
