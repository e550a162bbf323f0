/* Cuts the blocks into pieces, by the rows and inlined copies of DWARF or of Go's table. */
#include <dwarf.h>

#include "analysis/binary/blocks/source_map.h"
#include "analysis/binary/code/disassembler.h"
#include "analysis/binary/dwarf/line_program.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/dwarf.h"
#include "analysis/binary/survey/effects.h"
#include "analysis/binary/symbol_name.h"
#include "common/base/compare.h"

#define SEVERAL_COPIES (COPY_NONE - 1)
#define JOIN_REACH 4 /* instructions before a branch */

/* Where a function begins that is not written inside another. */
struct beginning {
	uint64_t file_and_line;
	uint32_t function;
};

struct reader {
	struct source_map *map;
	struct elf_file *file;
	struct disassembler *disassembler;
	struct read_ahead read;
	bool *is_read; /* by position in the survey */
	/* All of these lead to numbers. */
	struct map paths, path_pointers, groups, names, leaders;
	struct map folded;  /* from the key of each name of a function that has several */
	struct map callees; /* from an address to whether a call of it is incidental */

	/* One CU, or one function of Go. */
	struct code_copies copies;
	struct line_spans rows;	 /* by address, with the files as offsets */
	struct positions placed; /* by copy: its position in the map, or COPY_NONE */
	VEC(struct beginning) beginnings;
	struct map only_copies; /* from a function's own copy and a group to the group's one copy in it */
	uint32_t cu;
	bool has_marks, is_go;
};

static void reader_clear(struct reader *r)
{
	struct map *const maps[] = { &r->paths,	  &r->path_pointers, &r->groups,      &r->names,
				     &r->leaders, &r->folded,	     &r->only_copies, &r->callees };

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		map_clear(maps[i]);
	disassembler_free(r->disassembler);
	bytes_clear(&r->read.bytes);
	free(r->is_read);
	code_copies_clear(&r->copies);
	line_spans_clear(&r->rows);
	positions_clear(&r->placed);
	vec_clear(&r->beginnings);
}

/* UINT32_MAX if there is none. */
static uint32_t number_at(const struct map *map, uint64_t key)
{
	return (uint32_t)(uintptr_t)map_get(map, key) - 1;
}

static uint32_t put_number(struct map *map, uint64_t key, uint32_t number)
{
	map_put(map, key, (void *)((uintptr_t)number + 1)); /* NOLINT(performance-no-int-to-ptr): never followed */
	return number;
}

static uint32_t keep_path(struct reader *r, const char *path)
{
	uint32_t offset = path ? number_at(&r->path_pointers, (uintptr_t)path) : 0;

	if (offset != UINT32_MAX)
		return offset;
	offset = number_at(&r->paths, hash_text(path));
	if (offset == UINT32_MAX)
		offset = put_number(&r->paths, hash_text(path),
				    string_table_add(&r->map->survey->strings, path, strlen(path)));
	return put_number(&r->path_pointers, (uintptr_t)path, offset);
}

static uint64_t key_of(const char *linked)
{
	CLEANUP(symbol_name_clear) struct symbol_name name = symbol_name_parse(linked);

	return symbol_name_key(name.source);
}

static void index_survey(struct reader *r)
{
	const struct survey *survey = r->map->survey;

	vec_each(function, &survey->functions) {
		const uint32_t position = (uint32_t)(function - survey->functions.items);

		put_number(&r->paths, hash_text(survey_string(survey, function->file)), function->file);
		for (uint32_t i = 0; i < function->alias_count; i++)
			put_number(&r->folded,
				   key_of(survey_string(survey, survey->aliases.items[function->first_alias + i])),
				   position);
		if (function->alias_count)
			put_number(&r->folded, key_of(survey_string(survey, function->name)), position);
	}
}

/* `leader` is that of the code, if the copy is a function's own. */
static uint32_t function_of(struct reader *r, const struct code_copy *copy, uint32_t leader)
{
	struct source_map *map = r->map;
	const uint64_t name = symbol_name_key(copy->name);
	const uint64_t place = surveying_hash_place(copy->file ?: "", copy->line) + (copy->line ? 0 : name);
	uint32_t position = number_at(&r->names, place + name);

	if (leader != SURVEY_NONE && map_get(&r->leaders, leader))
		position = number_at(&r->leaders, leader);
	else if (position != UINT32_MAX && leader != SURVEY_NONE &&
		 map->functions.items[position].leader != SURVEY_NONE)
		position = UINT32_MAX;
	if (position == UINT32_MAX) {
		position = (uint32_t)map->functions.count;
		if (!map_get(&r->groups, place))
			put_number(&r->groups, place, position);
		vec_push(&map->functions, { .name = copy->name,
					    .file = keep_path(r, copy->file),
					    .line = copy->line,
					    .leader = SURVEY_NONE,
					    .group = number_at(&r->groups, place),
					    .is_implicit = copy->is_implicit });
	}
	if (!map_get(&r->names, place + name))
		put_number(&r->names, place + name, position);
	if (leader != SURVEY_NONE)
		map->functions.items[put_number(&r->leaders, leader, position)].leader = leader;
	return position;
}

static uint32_t first_block_from(const struct survey *survey, uint64_t vaddr)
{
	return vaddr ? (uint32_t)vec_upper_bound(&survey->blocks.blocks, vaddr, vaddr - 1) : 0;
}

static uint32_t place_own_copy(struct reader *r, const struct code_copy *copy, uint32_t position)
{
	const struct survey *survey = r->map->survey;
	const struct surveyed_function *code = &survey->functions.items[position];

	vec_push(&r->map->copies, { .call.copy = COPY_NONE,
				    .file = keep_path(r, copy->file),
				    .function = function_of(r, copy, code->leader),
				    .entry = block_table_find(&survey->blocks, code->vaddr),
				    .may_be_inlined = copy->may_be_inlined,
				    .is_go = r->is_go,
				    .has_marks = r->has_marks,
				    .is_part = strstr(survey_string(survey, code->name), ".part.") });
	return (uint32_t)r->map->copies.count - 1;
}

static uint32_t place_inlined_copy(struct reader *r, const struct code_copy *copy, uint32_t caller)
{
	struct source_map *map = r->map;
	const uint32_t function = function_of(r, copy, SURVEY_NONE);
	const struct placed_copy *outer = &map->copies.items[caller];

	/* GCC splits a function, and may then inline the rest back into its head. */
	if (map->functions.items[outer->function].group == map->functions.items[function].group &&
	    copy->call_line <= copy->line)
		return caller;
	vec_push(&map->copies, { .call = { caller, copy->call_line },
				 .call_file = keep_path(r, copy->call_file),
				 .call_column = (uint16_t)copy->call_column,
				 .file = keep_path(r, copy->file),
				 .function = function,
				 .depth = outer->depth + 1,
				 .entry = outer->entry,
				 .is_go = r->is_go,
				 .has_marks = r->has_marks });
	return (uint32_t)map->copies.count - 1;
}

/* Whether the linker has put the code of another function in its place. */
static bool is_folded(const struct reader *r, const struct code_copy *copy)
{
	const struct survey *survey = r->map->survey;
	const uint64_t key = r->folded.count ? key_of(copy->name) : 0;
	const uint32_t position = number_at(&r->folded, key);

	if (position == UINT32_MAX)
		return false;

	const struct surveyed_function *kept = &survey->functions.items[position];

	/* The variants of a constructor are aliases too, and the linker drops all but one CU's. */
	for (uint32_t i = 0; i < kept->alias_count; i++)
		if (key_of(survey_string(survey, survey->aliases.items[kept->first_alias + i])) != key)
			return true;
	return key_of(survey_string(survey, kept->name)) != key;
}

static uint64_t only_copy_key(const struct source_map *map, uint32_t entry, uint32_t function)
{
	return (uint64_t)entry << 32 | map->functions.items[function].group;
}

DEFINE_COMPARE_2(compare_beginnings, struct beginning, file_and_line, function)

/* `placed` comes with the position in the survey of each own copy that has code. */
static void place_copies(struct reader *r)
{
	struct source_map *map = r->map;
	bool in_folded = false;

	r->beginnings.count = 0;
	map_clear(&r->only_copies);
	vec_each(copy, &r->copies) {
		uint32_t *placed = &r->placed.items[copy - r->copies.items];
		const size_t before = map->copies.count;

		if (copy->caller == COPY_NONE) {
			in_folded = *placed == SURVEY_NONE && is_folded(r, copy);
			*placed = *placed == SURVEY_NONE ? COPY_NONE : place_own_copy(r, copy, *placed);
		} else if (r->placed.items[copy->caller] != COPY_NONE) {
			*placed = place_inlined_copy(r, copy, r->placed.items[copy->caller]);
		}
		if (*placed == COPY_NONE && in_folded) {
			const uint32_t function = function_of(r, copy, SURVEY_NONE);

			map->functions.items[function].doubt = DOUBT_ALL;
		}
		if (map->copies.count == before)
			continue;

		const struct placed_copy *added = vec_last(&map->copies);
		const uint64_t key = only_copy_key(map, added->entry, added->function);

		put_number(&r->only_copies, key, map_get(&r->only_copies, key) ? SEVERAL_COPIES : *placed);
		if (copy->line && !r->is_go && !copy->is_nested && !copy->is_implicit)
			vec_push(&r->beginnings, { (uint64_t)added->file << 32 | copy->line, added->function });
	}
	vec_sort(&r->beginnings, compare_beginnings);
}

/*
 * Rows need not lie in the ranges of their copy, and GCC's marks have no length at all. So a row goes to the
 * function in which its line is written. False if that takes more than changing the piece's copy.
 */
static bool settle_copy(struct reader *r, struct piece *piece)
{
	struct source_map *map = r->map;
	const size_t after =
		vec_upper_bound(&r->beginnings, file_and_line, (uint64_t)piece->file << 32 | piece->place.line);
	const struct beginning *owner = after ? &r->beginnings.items[after - 1] : NULL;
	const struct placed_copy *innermost = &map->copies.items[piece->place.copy];

	if (!owner || owner->file_and_line >> 32 != piece->file)
		return true;
	for (uint32_t at = piece->place.copy; at != COPY_NONE; at = map->copies.items[at].call.copy) {
		const struct mapped_source *function = &map->functions.items[map->copies.items[at].function];

		if (map->copies.items[at].file == piece->file && function->line <= piece->place.line &&
		    function->line >= (uint32_t)owner->file_and_line) {
			if (at != piece->place.copy && !(piece->flags & PIECE_HINT) && innermost->call.line)
				vec_push(&map->hints,
					 { piece->block, innermost->file,
					   map->functions.items[innermost->function].line, innermost->function });
			piece->place.copy = at;
			return true;
		}
	}

	const uint32_t only = number_at(&r->only_copies, only_copy_key(map, innermost->entry, owner->function));

	if (only < SEVERAL_COPIES) {
		piece->place.copy = only;
		return true;
	}
	if (only == COPY_NONE && map->functions.items[innermost->function].is_implicit)
		return true;
	/* A mark without a copy gets no anchor, so it must not carry a region over the lines before it. */
	vec_push(&map->hints,
		 { piece->block, piece->file, piece->place.line, owner->function, piece->flags & PIECE_MARK });
	return false;
}

/* Returns the place, whose line is 0 if it is not known. A piece without a line still counts for its callers. */
static struct code_place add_piece(struct reader *r, struct piece piece)
{
	struct source_map *map = r->map;
	struct placed_copy *copy = &map->copies.items[piece.place.copy];

	if (!copy->file && piece.place.line)
		copy->file = piece.file;
	if (!piece.file || (piece.place.line && !settle_copy(r, &piece))) {
		if (piece.flags & PIECE_HINT)
			return (struct code_place){ 0 };
		piece.place.line = 0;
	}

	struct piece *last = map->pieces.count ? vec_last(&map->pieces) : NULL;

	/* Marks in other columns stay apart, since they show that the line has several statements. */
	if (last && last->block == piece.block && last->place.copy == piece.place.copy &&
	    last->place.line == piece.place.line && last->file == piece.file &&
	    !((last->flags ^ piece.flags) & PIECE_HINT) &&
	    (!(piece.flags & PIECE_MARK) || last->column == piece.column)) {
		last->flags |= piece.flags;
		last->column = MIN(last->column, piece.column);
		last->call_column = MAX(last->call_column, piece.call_column);
	} else {
		vec_push(&map->pieces, piece);
	}
	while (!piece.place.line || source_map_is_foreign(map, &piece))
		if (!source_map_step_out(map, &piece))
			return (struct code_place){ 0 };
	return piece.place;
}

/* Where the reading of one function's code has got to. */
struct progress {
	uint32_t position, block;
	size_t next_row;
	uint32_t bare_copy; /* for code that no DIE describes, or COPY_NONE until there is some */
	struct piece last;  /* that of the instruction before */
};

static uint32_t copy_at(struct reader *r, struct progress *at, uint64_t vaddr)
{
	const size_t after = vec_upper_bound(&r->copies.stretches, vaddr, vaddr);
	const uint32_t copy = after ? r->copies.stretches.items[after - 1].copy : COPY_NONE;

	if (copy != COPY_NONE && r->placed.items[copy] != COPY_NONE)
		return r->placed.items[copy];
	if (at->bare_copy == COPY_NONE) {
		const struct survey *survey = r->map->survey;
		const struct surveyed_function *function = &survey->functions.items[at->position];

		at->bare_copy = place_own_copy(r, &(struct code_copy){ .name = "" }, at->position);
		r->map->copies.items[at->bare_copy].file = function->file;
		r->map->functions.items[r->map->copies.items[at->bare_copy].function].doubt = DOUBT_ALL;
	}
	return at->bare_copy;
}

static struct code_place read_instruction(struct reader *r, struct progress *at, const struct instruction *instruction,
					  uint8_t flags)
{
	const uint32_t copy = copy_at(r, at, instruction->vaddr);
	struct piece piece = { { copy }, .block = at->block, .flags = flags };

	/* Rows in padding count for the instruction that follows it. */
	for (; at->next_row < r->rows.count && r->rows.items[at->next_row].vaddr <= instruction->vaddr;
	     at->next_row++) {
		const struct line_span *row = &r->rows.items[at->next_row];
		const bool is_mark = r->has_marks && row->is_statement;

		if (row->line &&
		    (is_mark || ((row->size || !r->has_marks) && row->vaddr + row->size <= instruction->vaddr)))
			add_piece(r, (struct piece){ { copy, row->line },
						     row->file,
						     at->block,
						     (uint16_t)row->column,
						     PIECE_HINT | (is_mark ? PIECE_MARK : 0) });
	}

	const struct line_span *row = at->next_row ? &r->rows.items[at->next_row - 1] : NULL;

	if (row && instruction->vaddr - row->vaddr < row->size) {
		piece.file = row->file;
		piece.place.line = row->line;
		piece.column = (uint16_t)row->column;
		piece.call_column = flags & PIECE_CALLS ? piece.column : 0;
	}
	r->map->copies.items[copy].bytes += instruction->size;
	r->map->copies.items[copy].calls |= flags & (PIECE_CALLS | PIECE_ASKS);
	/* Clang puts the branch of `&&` or `||` at the operator, which follows the test. The test may be another
	 * line's. */
	if (flags & PIECE_BRANCHES && (piece.place.line != at->last.place.line || piece.column > at->last.column))
		piece.flags |= PIECE_JOINS;
	at->last = piece;

	/* Without a line, a call takes that of the function's start, and a branch to a function that of its test. */
	const bool is_merged = !piece.place.line || instruction->flow == FLOW_BRANCH ||
			       (!piece.column && !r->has_marks && at->block == r->map->copies.items[copy].entry);
	const struct placed_call *before = r->map->calls.count ? vec_last(&r->map->calls) : NULL;
	const bool is_first = !before || before->block != at->block || before->copy != copy;

	if (flags & (PIECE_CALLS | PIECE_ASKS) && !r->is_go)
		vec_push(&r->map->calls,
			 { instruction->target, r->cu, at->block, copy, piece.place.line, is_first, is_merged });
	if (instruction->flow == FLOW_BRANCH)
		piece.flags &= ~(PIECE_CALLS | PIECE_ASKS);
	return add_piece(r, piece);
}

/*
 * A compiler may drop a call that has no effect, or reuse its result. It may also keep the call of a destructor only on
 * the path of an exception.
 */
static bool is_incidental(struct reader *r, const struct instruction *call)
{
	const struct survey *survey = r->map->survey;

	if (call->flow == FLOW_INDIRECT_CALL || r->is_go)
		return false;
	if (!map_get(&r->callees, call->target)) {
		const struct function *named = layout_find_function(r->map->layout, call->target);
		const uint32_t callee = survey_find(survey, call->target);

		put_number(&r->callees, call->target,
			   (callee != SURVEY_NONE && survey->functions.items[callee].flags & SURVEYED_ONLY_COMPUTES) ||
				   (named && call_is_incidental(layout_string(r->map->layout, named->name))));
	}
	return number_at(&r->callees, call->target);
}

static void read_block(struct reader *r, struct progress *at)
{
	const struct survey *survey = r->map->survey;
	const struct surveyed_block *block = &survey->blocks.blocks.items[at->block];
	struct block_notes *notes = &r->map->notes[at->block];
	struct code_place last = { 0 };
	unsigned join_reach = 0;

	for (uint64_t vaddr = block->vaddr; vaddr - block->vaddr < block->size;) {
		const struct cursor code = elf_file_read_ahead(r->file, &r->read, vaddr, INSTRUCTION_MAX, 16 * KIB);

		if (!code.left)
			return;

		const struct instruction instruction = disassembler_decode(r->disassembler, code.pos, code.left, vaddr);
		const uint32_t to = instruction_jumps(&instruction) ? survey_find(survey, instruction.target) : 0;
		const bool leaves = instruction_jumps(&instruction) &&
				    (to == SURVEY_NONE || survey->functions.items[to].leader !=
								  survey->functions.items[at->position].leader);
		/* A recursion can be worked out along with the call that began it. */
		const bool recurs = instruction.target == survey->functions.items[at->position].vaddr;
		const bool calls = (instruction_is_call(&instruction) && !recurs) || leaves;

		vaddr += instruction.size;
		notes->next =
			instruction_continues(&instruction) ? block_table_find(&survey->blocks, vaddr) : BLOCK_NONE;
		notes->target = instruction_jumps(&instruction) && !leaves
					? block_table_find(&survey->blocks, instruction.target)
					: BLOCK_NONE;
		if (instruction.padding)
			continue;

		const struct effect effect = instruction.flow == FLOW_NEXT
						     ? disassembler_effect(r->disassembler, code.pos, &instruction)
						     : EFFECT_UNKNOWN;
		const bool branches = instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_INDIRECT_JUMP;
		const struct code_place place = read_instruction(
			r, at, &instruction,
			(calls ? is_incidental(r, &instruction) ? PIECE_ASKS : PIECE_CALLS : 0) |
				(effect.to == PLACE_MEMORY ? PIECE_STORES : 0) | (branches ? PIECE_BRANCHES : 0) |
				(branches && join_reach ? PIECE_JOINS : 0));

		join_reach = effect.kind == EFFECT_JOIN ? JOIN_REACH : join_reach - !!join_reach;
		if (place.line)
			last = place;
		if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_JUMP)
			notes->turn = last;
	}
}

static void read_function(struct reader *r, uint32_t position)
{
	const struct survey *survey = r->map->survey;
	const uint64_t start = survey->functions.items[position].vaddr;
	struct progress at = { position, first_block_from(survey, start),
			       start ? vec_upper_bound(&r->rows, vaddr, start - 1) : 0, COPY_NONE };

	r->is_read[position] = true;
	for (; at.block < survey->blocks.blocks.count && survey->blocks.blocks.items[at.block].function == position;
	     at.block++)
		read_block(r, &at);
}

static void forget_placed(struct reader *r)
{
	r->placed.count = 0;
	for (size_t i = 0; i < r->copies.count; i++)
		vec_push(&r->placed, SURVEY_NONE);
}

/* The position of the function at an address, if it has blocks, is not read yet, and belongs to this CU. */
static uint32_t find_unread(const struct reader *r, const struct debug_info *info, size_t cu, uint64_t vaddr)
{
	const struct survey *survey = r->map->survey;
	const uint32_t position = survey_find(survey, vaddr);
	size_t home;

	if (position == SURVEY_NONE || r->is_read[position] || !debug_info_find_cu(info, vaddr, &home) || home != cu ||
	    block_table_find(&survey->blocks, survey->functions.items[position].vaddr) == BLOCK_NONE)
		return SURVEY_NONE;
	return position;
}

static void find_own_code(struct reader *r, const struct debug_info *info, size_t cu)
{
	const struct surveyed_function *functions = r->map->survey->functions.items;

	forget_placed(r);
	vec_each(stretch, &r->copies.stretches) {
		const uint32_t position =
			stretch->copy == COPY_NONE ? SURVEY_NONE : find_unread(r, info, cu, stretch->vaddr);
		uint32_t own = stretch->copy;

		if (position == SURVEY_NONE)
			continue;
		while (r->copies.items[own].caller != COPY_NONE)
			own = r->copies.items[own].caller;
		if (r->placed.items[own] == SURVEY_NONE || functions[position].obstacle != OBSTACLE_COLD_PART)
			r->placed.items[own] = position;
	}
}

DEFINE_COMPARE_2(compare_rows, struct line_span, vaddr, size)

static void read_cu(struct reader *r, struct debug_info *info, struct inline_stacks *stacks, size_t cu)
{
	inline_stacks_list(stacks, cu, &r->copies);
	r->rows.count = 0;
	r->cu = (uint32_t)cu;
	r->has_marks = r->is_go = false;
	vec_each(label, &r->copies.labels)
		vec_push(&r->map->labels, { (uint64_t)keep_path(r, label->file) << 32 | label->line });
	debug_info_read_rows(info, cu, true, &r->rows);
	vec_sort(&r->rows, compare_rows);
	vec_each(row, &r->rows) {
		row->file = keep_path(r, debug_info_file(info, cu, row->file));
		r->has_marks |= r->copies.is_from_gcc && row->is_statement && !row->size;
	}
	find_own_code(r, info, cu);
	place_copies(r);
	vec_each(row, &r->rows) {
		const uint32_t position = row->size ? find_unread(r, info, cu, row->vaddr) : SURVEY_NONE;

		if (position != SURVEY_NONE)
			read_function(r, position);
	}
}

/* The function's own copy comes first, so GO_NOT_INLINED + 1 is its number. */
static void list_go_copies(struct reader *r, const struct go_function *function, const struct go_body *body)
{
	r->copies.count = r->copies.stretches.count = r->rows.count = 0;
	vec_push(&r->copies, { .name = function->name,
			       .line = function->start_line,
			       .caller = COPY_NONE,
			       .is_implicit = function->is_wrapper });
	vec_each(call, &body->calls) {
		const struct go_stretch *site = go_body_at(body, call->site);
		const uint32_t caller = site->call + 1 < r->copies.count ? site->call + 1 : 0;

		r->copies.items[caller].file = r->copies.items[caller].file ?: site->file;
		vec_push(&r->copies, { .name = call->name,
				       .line = call->start_line,
				       .call_file = site->file,
				       .call_line = site->line,
				       .caller = caller });
	}
	vec_each(stretch, &body->stretches) {
		const uint64_t end =
			stretch == vec_last(&body->stretches) ? function->vaddr + function->size : stretch[1].vaddr;
		struct code_copy *copy = &r->copies.items[(uint32_t)(stretch->call + 1)];

		copy->file = copy->file ?: stretch->file;
		vec_push(&r->copies.stretches, { stretch->vaddr, stretch->call + 1 });
		vec_push(&r->rows, { stretch->vaddr, (uint32_t)(end - stretch->vaddr), keep_path(r, stretch->file),
				     stretch->line });
	}
}

static void read_go(struct reader *r, struct go_table *table)
{
	r->is_go = true;
	vec_each(function, go_table_functions(table)) {
		const uint32_t position = survey_find_start(r->map->survey, function->vaddr);
		const struct go_body *body = go_table_body(table, function);

		if (!body || position == SURVEY_NONE ||
		    block_table_find(&r->map->survey->blocks, function->vaddr) == BLOCK_NONE)
			continue;
		list_go_copies(r, function, body);
		forget_placed(r);
		r->placed.items[0] = position;
		place_copies(r);
		read_function(r, position);
	}
}

void source_map_read(struct source_map *map, struct elf_file *file, struct debug_info *info)
{
	CLEANUP(reader_clear)
	struct reader r = { map, file, .is_read = xcalloc(map->survey->functions.count + 1, sizeof(bool)) };
	struct go_table *table = go_table_of(file);
	struct error ignored;

	if (disassembler_new(file->header.e_machine, &r.disassembler, &ignored) < 0)
		return;
	index_survey(&r);
	if (table)
		read_go(&r, table);
	if (!info)
		return;

	CLEANUP(inline_stacks_freep) struct inline_stacks *stacks = inline_stacks_new(info);

	for (size_t i = 0; i < debug_info_cu_count(info); i++) {
		Dwarf_Die cu = debug_info_cu(info, i);

		if (!table || dwarf_srclang(&cu) != DW_LANG_Go)
			read_cu(&r, info, stacks, i);
	}
}
