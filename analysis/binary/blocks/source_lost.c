/*
 * A line can run without any of its code. The optimiser may know a condition on one path and not on another, or fold a
 * line away in one copy only. So each line gets an anchor, a block that has run whenever it has, and a hint there.
 *
 * A line is firm if it cannot run without its code. It then is its own anchor, and that of the lines that follow it in
 * its compound statement. Columns tell where that ends. Where some path may go around a line, its anchor moves up to
 * the start that source_lines.c has found for it.
 */
#include "analysis/binary/blocks/source_lines.h"
#include "common/base/compare.h"

/* These keep the cost linear. */
#define HINTS_PER_LINE_MAX 32
#define FIRM_LINES_TRIED_MAX 32

#define TAB_WIDTH 8
#define RETURN_WIDTH 7 /* of "return " */
#define ELSE_LINES 3   /* `else`, its statement, and the brace or `try` of the next */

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

DEFINE_VEC(written_lines, struct written_line)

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

DEFINE_COMPARE(compare_labels, struct placed_label, file_and_line)

/* A condition whose column is not that of its statement, as it stands further right than the body does. */
static bool overhangs(const struct present_line *line, const struct present_line *end)
{
	return line->branches && line + 1 < end && line[1].column + (line->is_marked ? IF_WIDTH : 0) < line->column;
}

static bool is_one_level(int outer, int inner)
{
	return inner <= outer + IF_WIDTH || (inner == outer + TAB_WIDTH && outer > TAB_WIDTH);
}

/*
 * A mark that stands further right than the statement before it can explain. It follows an `else`, or a condition on
 * its own line that has left no trace.
 */
static bool is_adrift(const struct present_line *line, const struct statement *before)
{
	return line->is_marked && before->column && line->column > before->column &&
	       (!before->may_open || !is_one_level(before->column, line->column));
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
static const struct present_line *find_cover(struct line_search *s, const struct present_line *line, bool may_hide_end)
{
	const struct present_line *closed = NULL;

	if (line->lacks_column)
		return NULL;
	for (size_t i = s->firm.count; i && s->firm.count - i < FIRM_LINES_TRIED_MAX; i--) {
		const struct present_line *firm = &s->firm.items[i - 1];

		if (!source_map_dominates(s->map, firm->first_act, line->first_act))
			continue;
		if (may_hide_end && !closed)
			closed = firm;
		else if (!closed || firm->block != closed->block)
			return firm;
	}
	return NULL;
}

/* Paths join only after a compound statement or at a label, so the first line in a branch is firm too. */
static bool opens_branch(const struct line_search *s, const struct present_line *line)
{
	const struct present_line *guard = line->guard;
	const bool has_marks = s->map->copies.items[line->copy_and_line >> 32].has_marks;

	/* A test in an inlined function need not open a statement, and may settle the next test. */
	if (!guard || line->lacks_column || (guard->has_body && guard->branches == 1) ||
	    (!guard->branches_itself && line->branches))
		return false;

	const bool is_next = guard + 1 == line, is_indented = line->column > guard->column;
	const bool calls = line->flags & PIECE_CALLS;

	if (line->is_marked && calls)
		return is_indented;
	if (!calls) {
		const bool is_only_way =
			guard->branches == 1 && source_map_dominator(s->map, line->block) == guard->block;

		/* Another way through the guard may have left no branch, and may settle or stand for the line. */
		if (!is_indented || !is_only_way || line->branches || guard->has_tail)
			return false;
		if (line->is_marked && line->has_code && guard->is_marked)
			return true;
		/* GCC gives the value of one `return` the line of another, and drops the mark. */
		return is_next && (!has_marks || line->is_marked ||
				   (!line->is_sunk && is_one_level(guard->column, line->column - RETURN_WIDTH)));
	}
	if (has_marks || (line->branches && line->copy_and_line > guard->copy_and_line + 1))
		return false;
	/* A test that the guard has settled fits between the indentation and the call. */
	if (line->column >= guard->column + IF_WIDTH + TEST_WIDTH)
		return false;
	/* Too close for the guard's statement to have ended, or an `else` that is indented as the first branch is. */
	return (line->copy_and_line - guard->copy_and_line <= 2 && line->column != guard->column) ||
	       (is_indented && (is_next || (!line->branches && line->column <= guard[1].column)));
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

/* A jump may enter a compound statement at a label. DWARF has those of `goto`, and a case needs a line. */
static void close_at_label(struct line_search *s, const struct line_walk *walk, struct present_line *line)
{
	const uint64_t file = (uint64_t)s->map->copies.items[walk->position].file << 32;
	const size_t after = vec_upper_bound(&s->map->labels, file_and_line, file | present_line_number(line));

	if (after && s->map->labels.items[after - 1].file_and_line > (file | present_line_number(line - 1))) {
		s->firm.count = 0;
		line->guard = NULL;
		line->is_firm &= line->is_marked || !line->branches;
	}
	while (s->firm.count && vec_last(&s->firm)->is_in_case && line->copy_and_line > line[-1].copy_and_line + 1)
		s->firm.count--;
}

/* It begins a body, and either other bodies come before it or its guard has several ways out. */
static bool may_begin_case(const struct line_search *s, const struct present_line *line)
{
	const struct present_line *guard = line->guard;

	if (!guard || line->own_start == line[-1].own_start || line->column <= guard->column ||
	    line->copy_and_line == line[-1].copy_and_line + 1)
		return false;

	const struct block_notes *above = &s->map->notes[source_map_dominator(s->map, line->block)];

	return guard + 1 != line || guard->branches > 1 || (above->next == BLOCK_NONE && above->target == BLOCK_NONE);
}

/* Whether the line before it may be all of a body without braces. */
static bool follows_lone_body(const struct line_walk *walk, const struct present_line *line)
{
	return line - walk->first > 1 && line[-2].branches && line[-1].copy_and_line == line[-2].copy_and_line + 1;
}

/* For a line without a mark. With GCC that is the rest of the statement before it, or a `return`. */
static bool may_follow_lone_body(const struct line_walk *walk, const struct present_line *line)
{
	return follows_lone_body(walk, line) &&
	       (line[-1].is_marked ? line->column < line[-1].column + RETURN_WIDTH
				   : line->branches || line->column != line[-1].column);
}

/* Closes the compound statements that have ended before the line, and returns whether it is firm. */
static bool step_to(struct line_search *s, struct line_walk *walk, struct present_line *line)
{
	const bool adrift = is_adrift(line, &walk->before);

	if (adrift)
		close_statements(s, walk->before.column - 1);
	if (line > walk->first && present_line_number(line - 1))
		close_at_label(s, walk, line);
	close_statements(s, overhangs(line, walk->end) ? line[1].column - 1 : line->column);
	if (line->is_marked && !adrift)
		note_statement(walk, line);
	walk->before.may_open |= line->branches;
	return !adrift && (line->is_firm || opens_branch(s, line)) &&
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

static struct loose_hint hint_from_start(const struct line_search *s, const struct present_line *line,
					 const struct present_line *cover, uint32_t number)
{
	const uint32_t position = (uint32_t)(line->copy_and_line >> 32);
	struct loose_hint hint = hint_behind(s, position, cover, number);

	if (line->start == line->own_start)
		return hint;
	hint.block = source_map_common_dominator(s->map, hint.block, line->start, s->anchors[position]);
	/* No path goes around a line without entering its copy. */
	if (source_map_dominates(s->map, hint.block, s->anchors[position]))
		hint.block = s->anchors[position];
	return hint;
}

/* One hint stands for all the lines without code that come before this one. It keeps a region from spanning them. */
static void anchor_gap(struct line_search *s, const struct line_walk *walk, const struct present_line *line,
		       uint32_t gap)
{
	const bool may_hide_end = line->is_marked ? gap >= ELSE_LINES && follows_lone_body(walk, line)
						  : gap > 1 || follows_lone_body(walk, line);
	const struct loose_hint hint =
		hint_from_start(s, line, find_cover(s, line, may_hide_end), present_line_number(line) - 1);

	if (hint.block != line->block || line->is_spread || hint.is_doubt)
		vec_push(&s->map->hints, hint);
}

static void anchor_line(struct line_search *s, struct line_walk *walk, struct present_line *line)
{
	const uint32_t number = (uint32_t)line->copy_and_line;
	const uint32_t previous = line > walk->first ? (uint32_t)line[-1].copy_and_line : 0;
	const uint32_t gap = previous ? number - previous - 1 : 0;
	const bool is_firm = step_to(s, walk, line);
	const struct present_line *cover =
		find_cover(s, line, !is_firm && !line->is_marked && (gap || may_follow_lone_body(walk, line)));
	const uint32_t entry = s->map->copies.items[walk->position].entry;

	line->is_in_case = may_begin_case(s, line) || (cover && cover->is_in_case);
	line->is_bound = is_firm || cover;
	if (gap)
		anchor_gap(s, walk, line, gap);
	line->follows_call = line->flags & PIECE_CALLS || (cover && cover->follows_call);

	const struct loose_hint hint = hint_from_start(s, line, is_firm ? line : cover, number);

	/* A line may be folded on some of the ways through the branch that it opens, or in one of several copies. */
	if (!is_firm || !line->is_firm || hint.is_doubt || line->start != line->own_start ||
	    (line->has_twins && !line->is_plain))
		vec_push(&s->map->hints, hint);
	line->block = source_map_common_dominator(s->map, hint.block, line->block, entry);
	if (is_firm)
		vec_push(&s->firm, *line);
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
	struct line_search s = { map, source_map_list_lines(map),
				 .anchors = xcalloc(map->copies.count + 1, sizeof(uint32_t)) };

	vec_sort(&map->labels, compare_labels);
	find_anchors(&s);
	list_written_lines(map, &s.present, &s.written);
	limit_hints(&s);
	for (uint32_t i = 0; i < map->copies.count; i++)
		hint_at_lacking_lines(&s, i);
	present_lines_clear(&s.present);
	present_lines_clear(&s.firm);
	written_lines_clear(&s.written);
	free(s.anchors);
}
