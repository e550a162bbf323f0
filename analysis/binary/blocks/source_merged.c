/*
 * The optimiser merges calls of one function from several lines. A line may keep another copy of its call, which then
 * looks like all of its code. So the block with the merged call stands in for the block of that copy, and gets a hint
 * for each of its lines and hints.
 */
#include "analysis/binary/blocks/source_map.h"
#include "common/base/compare.h"
#include "common/base/radix_sort.h"

/* A function of this size may be inlined and have all of its code merged with its caller's, which leaves no DIE. */
#define VANISHING_BYTES 256
/* These keep the cost linear. */
#define STAND_INS_MAX 32
#define CALLS_TRIED_MAX 1024

struct call_search {
	struct source_map *map;
	bool *is_inlined;   /* by group */
	uint8_t *stand_ins; /* by block: how many it has */
	struct map pairs;   /* of a block and its stand-in */
	VEC(struct loose_hint) added;
	struct map ways, callees; /* by way_key() and callee_key() */
};

static uint64_t piece_block(const void *piece)
{
	return ((const struct piece *)piece)->block;
}

static uint64_t hint_block(const void *hint)
{
	return ((const struct loose_hint *)hint)->block;
}

void source_map_sort(struct source_map *map)
{
	CLEANUP(freep) struct piece *spare = xcalloc(MAX(map->pieces.count, map->hints.count) + 1, sizeof(*spare));

	_Static_assert(sizeof(struct loose_hint) <= sizeof(struct piece), "one spare array serves both");
	radix_sort(map->pieces.items, spare, map->pieces.count, sizeof(struct piece), piece_block);
	radix_sort(map->hints.items, spare, map->hints.count, sizeof(struct loose_hint), hint_block);
}

static uint32_t host_of(const struct source_map *map, const struct placed_call *call)
{
	return map->copies.items[call->copy].entry;
}

/* For a branch of one line that leads to a block. */
static uint64_t way_key(struct code_place turn, uint32_t to)
{
	return hash_word((uint64_t)turn.copy << 32 | turn.line) + to;
}

/* A way leads to the notes of the block that has it, or to the search if several blocks have. */
static void find_ways(struct call_search *s)
{
	for (uint32_t i = 0; i < s->map->survey->blocks.blocks.count; i++) {
		struct block_notes *notes = &s->map->notes[i];
		const uint32_t successors[] = { notes->next, notes->target };

		for (size_t j = 0; j < ARRAY_SIZE(successors) && notes->turn.line; j++)
			if (successors[j] != BLOCK_NONE) {
				const uint64_t key = way_key(notes->turn, successors[j]);

				map_put(&s->ways, key, map_get(&s->ways, key) ? (void *)s : notes);
			}
	}
}

static uint64_t callee_key(uint32_t cu, uint64_t vaddr)
{
	return hash_word(vaddr) + cu;
}

/* As in the survey, a callback or a function that its CU still calls has no other copies than those in DWARF. */
static bool may_vanish(const struct call_search *s, const struct placed_call *call)
{
	const struct survey *survey = s->map->survey;
	const struct placed_copy *copy = &s->map->copies.items[call->copy];
	const struct surveyed_function *host =
		&survey->functions.items[survey->blocks.blocks.items[copy->entry].function];

	return call->is_first && !copy->has_marks && copy->bytes <= VANISHING_BYTES &&
	       (s->is_inlined[s->map->functions.items[copy->function].group] ||
		(copy->may_be_inlined && !(host->flags & SURVEYED_ADDRESS_TAKEN) &&
		 !map_get(&s->callees, callee_key(call->cu, host->vaddr))));
}

/* Clang gives a merged call no line. GCC gives it one of the lines, so another branch of the guard has to tell. */
static bool may_stand_in(const struct call_search *s, const struct placed_call *other, const struct placed_call *call)
{
	const struct source_map *map = s->map;
	const uint32_t above = source_map_dominator(map, call->block);

	if (other->block == call->block)
		return false;
	if (other->is_merged)
		return host_of(map, other) == host_of(map, call) || may_vanish(s, call);
	if (above == BLOCK_NONE || !map->copies.items[call->copy].has_marks)
		return false;

	const void *way = map_get(&s->ways, way_key(map->notes[above].turn, other->block));

	return way && way != &map->notes[above] && !source_map_dominates(map, call->block, other->block);
}

/* With `is_doubt`, the lines of the call's block are never dead. */
static void repeat_block(struct call_search *s, const struct placed_call *call, const struct placed_call *other,
			 bool is_doubt)
{
	const struct source_map *map = s->map;
	const uint32_t from = call->block, to = other->block;
	/* A copy that has vanished in another function says nothing of what calls this one. */
	const uint32_t caller = is_doubt || host_of(map, call) == host_of(map, other)
					? COPY_NONE
					: map->copies.items[call->copy].call.copy;

	for (size_t i = vec_upper_bound(&map->pieces, block, from); i && map->pieces.items[i - 1].block == from; i--) {
		struct piece piece = map->pieces.items[i - 1];

		for (; piece.place.copy != COPY_NONE && (caller == COPY_NONE || piece.place.copy > caller);
		     source_map_step_out(map, &piece))
			vec_push(&s->added, { to, piece.file, piece.place.line,
					      map->copies.items[piece.place.copy].function, is_doubt });
	}
	for (size_t i = vec_upper_bound(&map->hints, block, from); i && map->hints.items[i - 1].block == from; i--) {
		const struct loose_hint *hint = &map->hints.items[i - 1];

		if (caller == COPY_NONE || hint->function != map->copies.items[caller].function)
			vec_push(&s->added, { to, hint->file, hint->line, hint->function, is_doubt });
	}
}

/* All the calls from `first` to `end` are of one function, from one CU. */
static void find_stand_ins(struct call_search *s, const struct placed_call *first, const struct placed_call *end,
			   const struct placed_call *call)
{
	const struct placed_call *other = call - MIN(call - first, CALLS_TRIED_MAX / 2);
	uint8_t *found = &s->stand_ins[call->block];

	for (end = other + MIN(end - other, CALLS_TRIED_MAX); other < end && *found <= STAND_INS_MAX; other++) {
		const uint64_t pair = hash_word((uint64_t)call->block << 32 | other->block) + call->copy;

		if (may_stand_in(s, other, call) && !map_put(&s->pairs, pair, s))
			repeat_block(s, call, other, ++*found > STAND_INS_MAX);
	}
}

static int compare_calls(const void *left, const void *right)
{
	const struct placed_call *a = left, *b = right;

	return COMPARE(a->cu, b->cu) ?: COMPARE(a->target, b->target) ?: COMPARE(a->block, b->block);
}

void source_map_doubt_merged_calls(struct source_map *map)
{
	struct call_search s = { map, xcalloc(map->functions.count + 1, sizeof(bool)),
				 xcalloc(map->survey->blocks.blocks.count + 1, 1) };

	vec_each(copy, &map->copies)
		s.is_inlined[map->functions.items[copy->function].group] |= copy->call.copy != COPY_NONE;
	vec_each(call, &map->calls)
		map_put(&s.callees, callee_key(call->cu, call->target), map);
	source_map_sort(map);
	find_ways(&s);
	vec_sort(&map->calls, compare_calls);
	for (size_t first = 0, end = 0; first < map->calls.count; first = end) {
		const struct placed_call *calls = map->calls.items;

		while (end < map->calls.count && calls[end].cu == calls[first].cu &&
		       calls[end].target == calls[first].target)
			end++;
		for (size_t i = first; i < end; i++)
			if (calls[i].has_line)
				find_stand_ins(&s, &calls[first], &calls[end], &calls[i]);
	}
	vec_each(hint, &s.added)
		vec_push(&map->hints, *hint);
	free(s.is_inlined);
	free(s.stand_ins);
	map_clear(&s.pairs);
	vec_clear(&s.added);
	map_clear(&s.ways);
	map_clear(&s.callees);
}
