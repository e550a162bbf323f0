/*
 * Jump threading is what most often lets a line run without its code. Where the outcome of a test is known on some
 * path, that path goes around the test, and what is left of the line looks like a part of the statement before it.
 */
#include "analysis/binary/blocks/source_lines.h"

#include "common/base/radix_sort.h"

/* These keep the cost linear. */
#define LINES_TRIED_MAX 32
#define PIECES_TRIED_MAX 256

#define PIECE_ACTS (PIECE_CALLS | PIECE_ASKS | PIECE_STORES)
/* Other code moves too freely to tell where its line ran. */
#define PIECE_SIGNS (PIECE_ACTS | PIECE_BRANCHES | PIECE_MARK)

/* A piece in one of its frames. */
struct line_piece {
	uint64_t copy_and_line;
	uint32_t block;
	uint16_t column, call_column;
	uint8_t flags;
};

struct listing {
	const struct source_map *map;
	VEC(struct line_piece) pieces; /* by copy and line */
	struct present_lines lines;
};

static uint64_t piece_key(const void *piece)
{
	return ((const struct line_piece *)piece)->copy_and_line;
}

static void list_pieces(struct listing *l)
{
	vec_each(innermost, &l->map->pieces) {
		struct piece piece = *innermost;

		do
			vec_push(&l->pieces, { (uint64_t)piece.place.copy << 32 |
						       (source_map_is_foreign(l->map, &piece) ? 0 : piece.place.line),
					       piece.block, piece.column, piece.call_column, piece.flags });
		while (source_map_step_out(l->map, &piece));
	}

	CLEANUP(freep) struct line_piece *spare = xcalloc(l->pieces.count + 1, sizeof(*spare));

	radix_sort(l->pieces.items, spare, l->pieces.count, sizeof(*spare), piece_key);
}

static const struct placed_copy *copy_of(const struct listing *l, const struct present_line *line)
{
	return &l->map->copies.items[line->copy_and_line >> 32];
}

static void raise_to(const struct listing *l, const struct present_line *line, uint32_t *block, uint32_t other)
{
	*block = source_map_common_dominator(l->map, *block, other, copy_of(l, line)->entry);
}

/* The line of the same copy whose branch or call the block lies behind, or 0. */
static uint32_t line_above(const struct listing *l, const struct present_line *line, uint32_t block)
{
	const uint32_t above = source_map_dominator(l->map, block), copy = (uint32_t)(line->copy_and_line >> 32);
	struct code_place turn = above == BLOCK_NONE ? (struct code_place){ 0 } : l->map->notes[above].turn;

	while (turn.line && turn.copy != COPY_NONE && turn.copy > copy)
		turn = l->map->copies.items[turn.copy].call;
	return turn.copy == copy ? turn.line : 0;
}

static void join_pieces(const struct listing *l, struct present_line *line)
{
	const struct line_piece *first = &l->pieces.items[line->first_piece], *end = first + line->piece_count;

	for (const struct line_piece *piece = first; piece < end; piece++) {
		raise_to(l, line, &line->block, piece->block);
		if (piece->flags & PIECE_SIGNS)
			raise_to(l, line, &line->own_start, piece->block);
		line->column = MIN(line->column, piece->column);
		line->call_column = MAX(line->call_column, piece->call_column);
		line->flags |= piece->flags;
		line->has_code |= !(piece->flags & PIECE_HINT);
		line->is_sunk |= piece->flags == PIECE_HINT;
		line->is_spread |= piece->block != first->block;
		line->branches += piece->flags & PIECE_BRANCHES && line->branches < 2;
		line->branches_itself |= (piece->flags & (PIECE_BRANCHES | PIECE_INLINED)) == PIECE_BRANCHES;
	}
	if (line->own_start == BLOCK_NONE)
		line->own_start = line->block;
	line->start = line->own_start;
	line->lacks_column = !line->column && !copy_of(l, line)->is_go;
	line->has_twins = line->flags & PIECE_SIGNS;
	for (const struct line_piece *piece = first; piece < end; piece++)
		line->has_twins &= piece->block != line->own_start || !(piece->flags & PIECE_SIGNS);
}

/*
 * It is firm if on every way into it, it calls or stores before it branches. Only GCC's stores keep their line, and a
 * call without an effect stays only where its result is tested.
 */
static void find_acts(const struct listing *l, struct present_line *line)
{
	const struct line_piece *first = &l->pieces.items[line->first_piece];
	const bool has_marks = copy_of(l, line)->has_marks;
	const uint8_t acts = PIECE_CALLS | (has_marks ? PIECE_STORES : 0) | (line->branches ? PIECE_ASKS : 0);
	uint32_t acted_in = BLOCK_NONE, marked_in = BLOCK_NONE;
	int idle_marks = 0; /* the blocks with a mark, less those that act */
	uint16_t last_mark = 0;
	bool branches_first = false, acts_itself = false;

	for (const struct line_piece *piece = first; piece < first + line->piece_count; piece++) {
		if ((piece->flags & (PIECE_MARK | PIECE_INLINED)) == PIECE_MARK) {
			line->is_marked = true;
			idle_marks += marked_in != piece->block;
			marked_in = piece->block;
			last_mark = MAX(last_mark, piece->column);
		}
		if (line_above(l, line, piece->block) == present_line_number(line)) {
			line->has_tail |= !(piece->flags & (PIECE_HINT | PIECE_INLINED));
			line->has_body |= piece->flags & PIECE_ACTS && !(piece->flags & PIECE_INLINED);
			continue;
		}
		if (piece->flags & acts) {
			idle_marks -= acted_in != piece->block;
			acted_in = piece->block;
			raise_to(l, line, &line->first_act, acted_in);
			acts_itself |= !(piece->flags & PIECE_INLINED);
		}
		branches_first |= piece->flags & PIECE_BRANCHES && acted_in != piece->block;
	}
	/*
	 * A branch that came first may be gone: that of an inlined function, or of a line with several statements.
	 * GCC marks no line that continues a statement.
	 */
	line->is_firm = acts_itself && !branches_first && idle_marks <= 0 && last_mark <= line->column &&
			line->is_marked == has_marks;
	if (!line->is_firm)
		line->first_act = line->block;
	/* Without a mark, the column is that of the condition. */
	if (!line->is_marked && line->branches && line->column > IF_WIDTH)
		line->column -= IF_WIDTH;
}

static const struct present_line *find_guard(const struct listing *l, const struct present_line *line)
{
	const uint32_t above = line_above(l, line, line->block);
	const uint64_t key = line->copy_and_line - present_line_number(line) + above;
	const size_t after = vec_upper_bound(&l->lines, copy_and_line, key);
	const struct present_line *guard = &l->lines.items[after ? after - 1 : 0];

	return above && guard->copy_and_line >> 32 == key >> 32 && guard < line && guard->branches ? guard : NULL;
}

/* Whether a folded test fits before the column. Without a mark, the lines around it have to tell where it begins. */
static bool has_room(const struct present_line *line, int column)
{
	if (line->is_marked)
		return column > line->column + TEST_WIDTH;
	return !line->guard || column >= MIN(line->guard->column, line->guard[1].column) + TEST_WIDTH;
}

static bool leads_to(const struct source_map *map, uint32_t from, uint32_t to)
{
	const struct block_notes *notes = &map->notes[from];

	return (MIN(notes->next, notes->target) == to && MAX(notes->next, notes->target) == BLOCK_NONE) ||
	       source_map_dominates(map, from, to);
}

/* Whether it is the head of the line's function, or of a loop around it. The column of either may be far to the right.
 */
static bool surrounds(const struct listing *l, const struct present_line *earlier, const struct present_line *line)
{
	for (uint32_t i = 0; i < MIN(earlier->piece_count, PIECES_TRIED_MAX); i++) {
		const struct line_piece *piece = &l->pieces.items[earlier->first_piece + i];

		if (piece->flags & PIECE_BRANCHES && !(piece->flags & PIECE_INLINED) &&
		    line->own_start != earlier->own_start &&
		    source_map_dominates(l->map, line->own_start, piece->block))
			return true;
	}
	return present_line_number(earlier) <= l->map->functions.items[copy_of(l, line)->function].line;
}

static bool is_further_in(const struct listing *l, const struct present_line *earlier, const struct present_line *line)
{
	return earlier->column > line->column && !surrounds(l, earlier, line);
}

/*
 * Whether the line is reached through the body of a statement that has ended, or through only a part or one copy of
 * an earlier line. Only the first matters for a store or a plain call, which have no test but may be redundant.
 */
static bool follows_part(const struct listing *l, const struct present_line *earlier, const struct present_line *line)
{
	const bool is_closed = is_further_in(l, earlier, line), has_marks = copy_of(l, line)->has_marks;
	const bool has_no_test =
		line->is_plain || (line->is_firm && !(line->flags & (PIECE_CALLS | PIECE_BRANCHES)) &&
				   !earlier->has_twins && earlier->flags & (PIECE_ACTS | PIECE_BRANCHES));

	for (uint32_t i = 0; i < MIN(earlier->piece_count, PIECES_TRIED_MAX); i++) {
		const struct line_piece *piece = &l->pieces.items[earlier->first_piece + i];
		const bool is_statement = has_marks ? earlier->is_marked : piece->flags & PIECE_ACTS;

		if (piece->flags & PIECE_SIGNS &&
		    (has_no_test ? is_closed && is_statement : is_closed || piece->block != earlier->start) &&
		    leads_to(l->map, piece->block, line->own_start))
			return true;
	}
	return false;
}

/* The line may have run once the statement before it, or the one around it, began. */
static void follow_statement(const struct listing *l, const struct present_line *first, struct present_line *line)
{
	const struct placed_copy *copy = copy_of(l, line);
	const struct present_line *earlier = line;
	bool follows = false, has_begun = false;

	while (!has_begun && earlier > first && line - earlier < LINES_TRIED_MAX) {
		earlier--;
		has_begun = !is_further_in(l, earlier, line);
		/* A guard within the statement before it explains nothing of the other ways through that statement. */
		follows |= follows_part(l, earlier, line) || (!has_begun && earlier == line->guard && !line->is_plain);
		has_begun |= !copy->has_marks && earlier == line->guard;
	}
	if (follows)
		raise_to(l, line, &line->start, has_begun ? earlier->start : copy->entry);
}

/* For the first line behind a branch: whether the other way out of that branch may lead past the line's own test. */
static bool may_share_branch(const struct listing *l, const struct present_line *line)
{
	const struct present_line *guard = line->guard;

	/* Clang joins the tests of two lines, and gives the branches to the first. GCC would keep the mark. */
	if (guard && !copy_of(l, line)->has_marks && !copy_of(l, line)->is_go &&
	    (guard->flags & PIECE_JOINS || guard->branches > 1))
		return true;
	return !line->is_plain && (!guard || line->column <= guard->column || line->has_twins ||
				   (guard->branches > 1 && line->flags & PIECE_ASKS) || follows_part(l, guard, line));
}

static void find_start(const struct listing *l, const struct present_line *first, struct present_line *line)
{
	const int last_call = line->call_column - (!line->is_marked && line->branches ? IF_WIDTH : 0);

	line->guard = find_guard(l, line);
	line->is_plain =
		line->is_firm && line->flags & PIECE_CALLS && !line->lacks_column && !has_room(line, last_call);
	line->is_firm &= !line->guard || !has_room(line, line->column);
	follow_statement(l, first, line);
	if (line == first || line[-1].own_start == line->own_start || !may_share_branch(l, line))
		return;
	raise_to(l, line, &line->start, source_map_dominator(l->map, line->own_start));
	raise_to(l, line, &line->start, (line->guard ?: line - 1)->start);
}

struct present_lines source_map_list_lines(const struct source_map *map)
{
	struct listing l = { map };
	const struct present_line *first = NULL;

	list_pieces(&l);
	for (uint32_t i = 0; i < l.pieces.count; i++) {
		const uint64_t key = l.pieces.items[i].copy_and_line;

		if (!i || key != vec_last(&l.lines)->copy_and_line)
			vec_push(&l.lines,
				 { key, BLOCK_NONE, BLOCK_NONE, BLOCK_NONE, .first_piece = i, .column = UINT16_MAX });
		vec_last(&l.lines)->piece_count++;
	}
	vec_each(line, &l.lines) {
		join_pieces(&l, line);
		find_acts(&l, line);
	}
	vec_each(line, &l.lines) {
		if (!present_line_number(line))
			continue;
		if (!first || first->copy_and_line >> 32 != line->copy_and_line >> 32)
			first = line;
		find_start(&l, first, line);
	}
	vec_clear(&l.pieces);
	return l.lines;
}
