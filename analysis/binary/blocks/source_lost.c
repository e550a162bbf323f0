/*
 * A line can run without any of its code. The optimiser may know a condition on one path and not on another, or fold a
 * line away in one copy only. So each line gets an anchor, a block that has run whenever it has, and a hint there.
 *
 * A line is firm if it cannot run without its code. It then is its own anchor, and that of the lines that follow it in
 * its compound statement. Columns tell where that ends.
 */
#include "analysis/binary/blocks/source_map.h"
#include "common/base/compare.h"
#include "common/base/radix_sort.h"

/* These keep the cost linear. */
#define HINTS_PER_LINE_MAX 32
#define FIRM_LINES_TRIED_MAX 32

#define TAB_WIDTH 8
#define IF_WIDTH 4   /* of "if (" */
#define TEST_WIDTH 7 /* of "if (a) " */

/* A line that a copy has. */
struct present_line {
	uint64_t copy_and_line;
	uint32_t block;	    /* one that dominates all of its code; later its anchor */
	uint32_t first_act; /* the first block in which it calls or stores, or else `block` */
	uint16_t column;
	uint8_t flags;	  /* PIECE_* */
	uint8_t branches; /* 0, 1, or 2 for more */
	bool is_firm, is_marked, has_code;
	bool branches_itself; /* and not only in what is inlined there */
	bool follows_twin;    /* it lies behind one of several copies of the line before it */
	bool is_spread;	      /* over several blocks */
	bool is_bound;	      /* it is firm, or follows a firm line */
	bool follows_call;    /* it cannot run without one */
};

/* The last one that had a mark. */
struct statement {
	uint16_t column;
	bool may_open; /* a compound statement: it branches, or has no code, as a label has none */
};

/* A line that some copy in a group has. */
struct written_line {
	uint64_t group_and_line;
	uint32_t file;
	bool is_in_part; /* and cannot run without it */
};

DEFINE_VEC(present_lines, struct present_line)
DEFINE_VEC(written_lines, struct written_line)

static uint64_t present_key(const void *line)
{
	return ((const struct present_line *)line)->copy_and_line;
}

/* The line of the copy whose branch or call the block lies behind, or 0. */
static uint32_t line_above(const struct source_map *map, uint32_t block, uint32_t copy)
{
	const uint32_t above = source_map_dominator(map, block);
	struct code_place turn = above == BLOCK_NONE ? (struct code_place){ 0 } : map->notes[above].turn;

	while (turn.line && turn.copy != COPY_NONE && turn.copy > copy)
		turn = map->copies.items[turn.copy].call;
	return turn.copy == copy ? turn.line : 0;
}

/* It is firm if on every way into it, it calls or stores before it branches. Only GCC's stores keep their line. */
static struct present_line join_pieces(const struct source_map *map, const struct present_line *first,
				       const struct present_line *end)
{
	const struct code_place place = { (uint32_t)(first->copy_and_line >> 32), (uint32_t)first->copy_and_line };
	const struct placed_copy *copy = &map->copies.items[place.copy];
	struct present_line line = *first;
	uint32_t acted_in = BLOCK_NONE, marked_in = BLOCK_NONE;
	int idle_marks = 0; /* the blocks with a mark, less those that act */
	uint16_t last_mark = 0;
	bool branches_first = false, acts_itself = false;

	for (const struct present_line *piece = first; piece < end; piece++) {
		line.block = source_map_common_dominator(map, line.block, piece->block, copy->entry);
		line.column = MIN(line.column, piece->column);
		line.flags |= piece->flags;
		line.has_code |= !(piece->flags & PIECE_HINT);
		line.is_spread |= piece->block != first->block;
		if ((piece->flags & (PIECE_MARK | PIECE_INLINED)) == PIECE_MARK) {
			line.is_marked = true;
			idle_marks += marked_in != piece->block;
			marked_in = piece->block;
			last_mark = MAX(last_mark, piece->column);
		}
		line.branches += piece->flags & PIECE_BRANCHES && line.branches < 2;
		line.branches_itself |= (piece->flags & (PIECE_BRANCHES | PIECE_INLINED)) == PIECE_BRANCHES;
		if (line_above(map, piece->block, place.copy) == place.line)
			continue;
		if (piece->flags & (PIECE_CALLS | (copy->has_marks ? PIECE_STORES : 0))) {
			idle_marks -= acted_in != piece->block;
			acted_in = piece->block;
			line.first_act = source_map_common_dominator(map, line.first_act, acted_in, copy->entry);
			acts_itself |= !(piece->flags & PIECE_INLINED);
		}
		branches_first |= piece->flags & PIECE_BRANCHES && acted_in != piece->block;
	}
	/*
	 * A branch that came first may be gone: that of an inlined function, or of a line with several statements.
	 * GCC marks no line that continues a statement.
	 */
	line.is_firm = acts_itself && !branches_first && idle_marks <= 0 && last_mark <= line.column &&
		       line.is_marked == copy->has_marks;
	if (!line.is_firm)
		line.first_act = line.block;
	/* Without a mark, the column is that of the condition. */
	if (!line.is_marked && line.branches && line.column > IF_WIDTH)
		line.column -= IF_WIDTH;
	return line;
}

static bool dominates(const struct source_map *map, uint32_t above, uint32_t block)
{
	return source_map_common_dominator(map, above, block, BLOCK_NONE) == above;
}

/*
 * Jump threading copies the code between two tests, and drops the second test from each copy. What is left of its line
 * then looks like the body of the first test, but shares its block with a copy of the line before it.
 */
static bool follows_twin(const struct source_map *map, const struct present_line *line,
			 const struct present_line *before, const struct present_line *piece)
{
	const bool has_marks = map->copies.items[line->copy_and_line >> 32].has_marks;

	if (before->copy_and_line >> 32 != line->copy_and_line >> 32 || !(uint32_t)before->copy_and_line ||
	    dominates(map, line->block, before->block))
		return false;
	for (; piece->copy_and_line == before->copy_and_line; piece++)
		if (has_marks ? piece->flags & PIECE_MARK && !before->branches_itself &&
					dominates(map, line->block, piece->block)
			      : !(piece->flags & PIECE_HINT) && piece->block == line->block)
			return true;
	return false;
}

/* Line 0 stands for the code of a copy that has no line of its own. */
static void list_present_lines(const struct source_map *map, struct present_lines *ret)
{
	size_t kept = 0;

	vec_each(innermost, &map->pieces) {
		struct piece piece = *innermost;

		do
			vec_push(ret, { (uint64_t)piece.place.copy << 32 |
						(source_map_is_foreign(map, &piece) ? 0 : piece.place.line),
					piece.block, BLOCK_NONE, piece.column, piece.flags });
		while (source_map_step_out(map, &piece));
	}

	CLEANUP(freep) struct present_line *spare = xcalloc(ret->count + 1, sizeof(*spare));

	radix_sort(ret->items, spare, ret->count, sizeof(*spare), present_key);
	for (size_t before = 0, first = 0, end = 0; first < ret->count; before = first, first = end, kept++) {
		while (end < ret->count && ret->items[end].copy_and_line == ret->items[first].copy_and_line)
			end++;
		spare[kept] = join_pieces(map, &ret->items[first], &ret->items[end]);
		spare[kept].follows_twin =
			kept && follows_twin(map, &spare[kept], &spare[kept - 1], &ret->items[before]);
	}
	for (size_t i = 0; i < kept; i++)
		ret->items[i] = spare[i];
	ret->count = kept;
}

DEFINE_COMPARE_2(compare_written, struct written_line, group_and_line, file)

static void list_written_lines(const struct source_map *map, const struct present_lines *present,
			       struct written_lines *ret)
{
	size_t kept = 0;

	vec_each(line, present) {
		const struct placed_copy *copy = &map->copies.items[line->copy_and_line >> 32];

		if ((uint32_t)line->copy_and_line)
			vec_push(ret, { (uint64_t)map->functions.items[copy->function].group << 32 |
						(uint32_t)line->copy_and_line,
					copy->file, copy->is_part && line->is_bound });
	}
	vec_sort(ret, compare_written);
	vec_each(line, ret) {
		if (kept && !compare_written(line, &ret->items[kept - 1]))
			ret->items[kept - 1].is_in_part |= line->is_in_part;
		else
			ret->items[kept++] = *line;
	}
	ret->count = kept;
}

struct line_search {
	struct source_map *map;
	struct present_lines present;
	struct written_lines written;
	uint32_t *anchors;	   /* by copy: a block that has run whenever it has */
	bool *merges_calls;	   /* by block: one directly below it has a call without a line */
	struct present_lines firm; /* those whose compound statements are still open, the innermost last */
};

/* A block that has run whenever the line has. For a line that the copy lacks, the lines around it tell. */
static uint32_t anchor_of(const struct line_search *s, struct code_place place)
{
	const uint64_t key = (uint64_t)place.copy << 32 | place.line;
	const size_t after = vec_upper_bound(&s->present, copy_and_line, key);
	const struct present_line *lines = s->present.items;

	if (!place.line || !after || lines[after - 1].copy_and_line <= key - place.line)
		return s->anchors[place.copy];
	if (lines[after - 1].copy_and_line == key)
		return lines[after - 1].block;
	if (after == s->present.count || lines[after].copy_and_line >> 32 != place.copy)
		return s->anchors[place.copy];
	return source_map_common_dominator(s->map, lines[after - 1].block, lines[after].block,
					   s->map->copies.items[place.copy].entry);
}

/* A condition whose column is not that of its statement, as it stands further right than the body does. */
static bool overhangs(const struct present_line *line, const struct present_line *end)
{
	return line->branches && line + 1 < end && line[1].column + (line->is_marked ? IF_WIDTH : 0) < line->column;
}

/*
 * A mark that stands further right than the statement before it can explain. It follows an `else`, or a condition on
 * its own line that has left no trace.
 */
static bool is_adrift(const struct present_line *line, const struct statement *before)
{
	return line->is_marked && before->column && line->column > before->column &&
	       (!before->may_open ||
		(line->column > before->column + IF_WIDTH && line->column != before->column + TAB_WIDTH));
}

static void close_statements(struct line_search *s, int column)
{
	while (s->firm.count && vec_last(&s->firm)->column > column)
		s->firm.count--;
}

/* The last line of a condition that is returned counts as run, whether or not its own operand is evaluated. */
static bool may_end_return(const struct present_line *first, const struct present_line *line,
			   const struct present_line *end, const struct placed_copy *copy)
{
	return !copy->has_marks && line > first && line + 1 == end && line[-1].branches &&
	       line[-1].copy_and_line + 1 == line->copy_and_line;
}

/*
 * The nearest firm line that must run before this one does, or NULL. Only a mark has the true column, so without one
 * the lines that lack code may have closed another compound statement.
 */
static const struct present_line *find_cover(struct line_search *s, const struct present_line *line, bool follows_gap)
{
	const struct present_line *closed = NULL;

	for (size_t i = s->firm.count; i && s->firm.count - i < FIRM_LINES_TRIED_MAX; i--) {
		const struct present_line *firm = &s->firm.items[i - 1];

		if (!dominates(s->map, firm->first_act, line->first_act))
			continue;
		if (follows_gap && !line->is_marked && !closed)
			closed = firm;
		else if (!closed || firm->block != closed->block)
			return firm;
	}
	return NULL;
}

/* The line that has the branch behind which this one lies, if it is an earlier one. */
static const struct present_line *find_guard(const struct line_search *s, const struct present_line *first,
					     const struct present_line *line)
{
	const uint64_t copy = line->copy_and_line >> 32;
	const uint32_t above = line_above(s->map, line->block, (uint32_t)copy);
	const size_t after = vec_upper_bound(&s->present, copy_and_line, copy << 32 | above);
	const struct present_line *guard = &s->present.items[after ? after - 1 : 0];

	return above && guard >= first && guard < line && guard->branches ? guard : NULL;
}

/* Paths join only after a compound statement or at a label, so the first line in a branch is firm too. */
static bool opens_branch(const struct line_search *s, const struct present_line *first, const struct present_line *line,
			 const struct present_line *end)
{
	const struct present_line *guard = find_guard(s, first, line);

	/* A test in an inlined function need not open a statement, and may settle the next test. */
	if (!guard || line->follows_twin || (!guard->branches_itself && line->branches))
		return false;

	const bool is_next = guard + 1 == line, is_indented = line->column > guard->column;
	const bool calls = line->flags & PIECE_CALLS;

	if (line->is_marked && calls)
		return is_indented;
	if (!calls) {
		const bool is_only_way =
			guard->branches == 1 && source_map_dominator(s->map, line->block) == guard->block;

		if (!is_indented || !is_only_way)
			return false;
		if (line->is_marked && line->has_code && guard->is_marked)
			return !line->branches || (is_next && !overhangs(line, end));
		return is_next && !line->branches;
	}
	if (s->map->copies.items[line->copy_and_line >> 32].has_marks)
		return false;
	/* Too close for the guard's statement to have ended, or an `else` that is indented as the first branch is. */
	return (line->copy_and_line - guard->copy_and_line <= 2 && line->column != guard->column) ||
	       (is_indented && (is_next || (!line->branches && line->column <= guard[1].column)));
}

/*
 * Without marks, a call may not be all there is to a line. Another way out of the branch above it may have merged its
 * copy of the call with another call. Or the call stands so far right that a folded test fits before it.
 */
static bool may_run_without_call(const struct line_search *s, const struct present_line *first,
				 const struct present_line *line)
{
	const uint32_t above = source_map_dominator(s->map, line->block);
	const struct present_line *guard = find_guard(s, first, line);

	if (line->is_marked || !guard)
		return false;
	if (line->column <= guard->column)
		return s->merges_calls[above];
	return line->column >= MIN(guard->column, guard[1].column) + TEST_WIDTH;
}

/* Where the walk through one copy's lines is. */
struct line_walk {
	uint32_t position;
	struct present_line *first, *end;
	struct statement before;
};

static void note_statement(struct line_walk *walk, const struct present_line *line)
{
	const struct statement before = walk->before;
	const bool is_label = !line->has_code && line->column < before.column + before.may_open;

	walk->before = (struct statement){ line->column, line == walk->first || is_label };
}

/* Closes the compound statements that have ended before the line, and returns whether it is firm. */
static bool step_to(struct line_search *s, struct line_walk *walk, struct present_line *line)
{
	const bool adrift = is_adrift(line, &walk->before);

	if (adrift)
		close_statements(s, walk->before.column - 1);
	close_statements(s, overhangs(line, walk->end) ? line[1].column - 1 : line->column);
	if (line->is_marked && !adrift)
		note_statement(walk, line);
	walk->before.may_open |= line->branches;
	line->is_firm &= !may_run_without_call(s, walk->first, line);
	return !adrift && (line->is_firm || opens_branch(s, walk->first, line, walk->end)) &&
	       !may_end_return(walk->first, line, walk->end, &s->map->copies.items[walk->position]);
}

/* In a function whose calls may vanish, only what follows a call cannot have run unseen. */
static struct loose_hint hint_behind(const struct line_search *s, uint32_t position, const struct present_line *cover,
				     uint32_t number)
{
	const struct placed_copy *copy = &s->map->copies.items[position];
	const bool may_vanish = s->map->functions.items[copy->function].doubt == DOUBT_WITHOUT_CALLS;

	return (struct loose_hint){ cover ? cover->block : s->anchors[position], copy->file, number, copy->function,
				    may_vanish && !(cover && cover->follows_call) };
}

/* One hint stands for all the lines without code that come before this one. It keeps a region from spanning them. */
static void anchor_gap(struct line_search *s, uint32_t position, const struct present_line *line, uint32_t gap)
{
	const bool may_hide_statement = gap > 1 && !s->map->copies.items[position].has_marks;
	const struct loose_hint hint =
		hint_behind(s, position, find_cover(s, line, may_hide_statement), (uint32_t)line->copy_and_line - 1);

	if (hint.block != line->block || line->is_spread || hint.is_doubt)
		vec_push(&s->map->hints, hint);
}

static void anchor_line(struct line_search *s, struct line_walk *walk, struct present_line *line)
{
	const uint32_t number = (uint32_t)line->copy_and_line;
	const uint32_t previous = line > walk->first ? (uint32_t)line[-1].copy_and_line : 0;
	const uint32_t gap = previous ? number - previous - 1 : 0;
	const bool is_firm = step_to(s, walk, line);
	const struct present_line *cover = find_cover(s, line, gap && !is_firm);

	line->is_bound = is_firm || cover;
	if (gap)
		anchor_gap(s, walk->position, line, gap);
	line->follows_call = line->flags & PIECE_CALLS || (cover && cover->follows_call);

	const struct loose_hint hint = hint_behind(s, walk->position, is_firm ? line : cover, number);

	/* A line that only opens a branch may be folded on some of the ways through that branch. */
	if (!is_firm || !line->is_firm || hint.is_doubt)
		vec_push(&s->map->hints, hint);
	if (is_firm)
		vec_push(&s->firm, *line);
	line->block = source_map_common_dominator(s->map, hint.block, line->block,
						  s->map->copies.items[walk->position].entry);
}

/* Callers come first. */
static void find_anchors(struct line_search *s)
{
	struct source_map *map = s->map;
	struct present_line *line = s->present.items, *const end = line + s->present.count;

	for (uint32_t i = 0; i < map->copies.count; i++) {
		const struct placed_copy *copy = &map->copies.items[i];
		const uint32_t start = map->functions.items[copy->function].line;
		struct present_line *first = line;

		while (line < end && line->copy_and_line >> 32 == i)
			line++;
		s->anchors[i] = copy->call.copy == COPY_NONE ? copy->entry : anchor_of(s, copy->call);
		if (first == line)
			vec_push(&map->pieces, { { i, start }, copy->file, s->anchors[i], .flags = PIECE_HINT });

		struct line_walk walk = { i, first, line };

		s->firm.count = 0;
		for (struct present_line *at = first; at < line; at++)
			if ((uint32_t)at->copy_and_line)
				anchor_line(s, &walk, at);
	}
}

/* Gives up on the groups whose copies lack too many lines to hint at each. */
static void limit_hints(struct line_search *s)
{
	struct source_map *map = s->map;
	CLEANUP(freep) struct {
		uint64_t copies, written, present;
	} *sums = xcalloc(map->functions.count + 1, sizeof(*sums));

	vec_each(copy, &map->copies)
		sums[map->functions.items[copy->function].group].copies++;
	vec_each(line, &s->written)
		sums[line->group_and_line >> 32].written++;
	vec_each(line, &s->present)
		sums[map->functions.items[map->copies.items[line->copy_and_line >> 32].function].group].present++;
	vec_each(function, &map->functions) {
		const __typeof__(*sums) *sum = &sums[function->group];

		if (sum->copies * sum->written > HINTS_PER_LINE_MAX * (sum->present + sum->copies))
			function->doubt = DOUBT_ALL;
	}
}

/* A line that one copy has and another lacks may have run there as well, with its code folded or merged away. */
static void hint_at_lacking_lines(struct line_search *s, uint32_t position)
{
	struct source_map *map = s->map;
	const struct placed_copy *copy = &map->copies.items[position];
	const uint64_t group = map->functions.items[copy->function].group;

	if (map->functions.items[copy->function].doubt == DOUBT_ALL)
		return;

	/* The head of a split function leaves the lines of the rest to it, unless it has some of them inlined. */
	bool holds_rest = copy->is_part;

	for (size_t i = vec_upper_bound(&s->written, group_and_line, group << 32);
	     i < s->written.count && s->written.items[i].group_and_line >> 32 == group; i++) {
		const struct written_line *line = &s->written.items[i];
		const struct code_place place = { position, (uint32_t)line->group_and_line };
		const uint64_t key = (uint64_t)position << 32 | place.line;
		const size_t after = vec_upper_bound(&s->present, copy_and_line, key);
		const bool is_present = after && s->present.items[after - 1].copy_and_line == key;

		holds_rest |= is_present && line->is_in_part;
		/* A header may go by another path in another CU. */
		if (is_present ? line->file != copy->file : line->is_in_part ? holds_rest : !copy->is_part)
			vec_push(&map->hints, { anchor_of(s, place), line->file, place.line, copy->function });
	}
}

void source_map_doubt_lost_code(struct source_map *map)
{
	struct line_search s = { map, .anchors = xcalloc(map->copies.count + 1, sizeof(uint32_t)) };

	s.merges_calls = xcalloc(map->survey->blocks.blocks.count + 1, sizeof(bool));
	vec_each(piece, &map->pieces)
		if (piece->flags & PIECE_CALLS && !piece->place.line &&
		    source_map_dominator(map, piece->block) != BLOCK_NONE)
			s.merges_calls[source_map_dominator(map, piece->block)] = true;
	list_present_lines(map, &s.present);
	find_anchors(&s);
	list_written_lines(map, &s.present, &s.written);
	limit_hints(&s);
	for (uint32_t i = 0; i < map->copies.count; i++)
		hint_at_lacking_lines(&s, i);
	present_lines_clear(&s.present);
	present_lines_clear(&s.firm);
	written_lines_clear(&s.written);
	free(s.anchors);
	free(s.merges_calls);
}
