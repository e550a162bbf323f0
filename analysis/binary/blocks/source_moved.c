/* Finds code that the optimiser has moved away from its line, or merged with that of other lines. */
#include "analysis/binary/blocks/source_map.h"

/* These keep the cost linear. */
#define SINKING_STEPS_MAX 256
#define CLIMB_MAX 4096

static void find_depths(struct source_map *map)
{
	for (uint32_t i = 0; i < map->survey->blocks.blocks.count; i++) {
		uint32_t at = i, depth = 0;

		for (; at != BLOCK_NONE && !map->notes[at].depth; at = source_map_dominator(map, at))
			depth++;
		depth += at == BLOCK_NONE ? 0 : map->notes[at].depth;
		for (at = i; at != BLOCK_NONE && !map->notes[at].depth; at = source_map_dominator(map, at))
			map->notes[at].depth = depth--;
	}
}

uint32_t source_map_common_dominator(const struct source_map *map, uint32_t a, uint32_t b, uint32_t entry)
{
	if (a == BLOCK_NONE || b == BLOCK_NONE)
		return MIN(a, b);
	for (unsigned steps = 0; a != b; steps++) {
		uint32_t *deeper = map->notes[a].depth > map->notes[b].depth ? &a : &b;

		*deeper = source_map_dominator(map, *deeper);
		if (*deeper == BLOCK_NONE || steps == CLIMB_MAX)
			return entry;
	}
	return a;
}

/* Their order in the source of the innermost copy that holds both. 0 also if that is not known. */
static int compare_places(const struct source_map *map, struct code_place a, struct code_place b)
{
	if (!a.line || !b.line)
		return 0;
	while (a.copy != b.copy) {
		struct code_place *deeper = map->copies.items[a.copy].depth > map->copies.items[b.copy].depth ? &a : &b;

		*deeper = map->copies.items[deeper->copy].call;
		if (deeper->copy == COPY_NONE)
			return 0;
	}
	return a.line && b.line ? COMPARE(a.line, b.line) : 0;
}

static struct code_place known_place(const struct source_map *map, struct piece piece)
{
	while (!piece.place.line)
		if (!source_map_step_out(map, &piece))
			return (struct code_place){ 0 };
	return piece.place;
}

/* Code that lies behind a branch or call of a later line may have been sunk there. Returns the first such block. */
static uint32_t find_sunk_from(const struct source_map *map, const struct piece *piece)
{
	const struct code_place place = known_place(map, *piece);
	uint32_t found = BLOCK_NONE, at = source_map_dominator(map, piece->block);

	for (unsigned steps = 0; at != BLOCK_NONE && steps < SINKING_STEPS_MAX;
	     steps++, at = source_map_dominator(map, at))
		if (compare_places(map, place, map->notes[at].turn) < 0)
			found = at;
	return found;
}

/* It stands before the branch of an earlier line, and that is not the end of a loop. */
static bool is_hoisted(const struct source_map *map, const struct piece *piece)
{
	const struct code_place turn = map->notes[piece->block].turn;
	const uint32_t above = source_map_dominator(map, piece->block);

	return !(piece->flags & (PIECE_CALLS | PIECE_ASKS)) && compare_places(map, piece->place, turn) > 0 &&
	       map->notes[piece->block].target != piece->block &&
	       (above == BLOCK_NONE || compare_places(map, map->notes[above].turn, turn) < 0);
}

static void doubt_moved_code(struct source_map *map)
{
	for (size_t i = 0, count = map->pieces.count; i < count; i++) {
		struct piece piece = map->pieces.items[i];

		if (piece.flags & PIECE_HINT)
			continue;
		if (is_hoisted(map, &piece))
			map->pieces.items[i].flags |= PIECE_HINT;
		piece.block = find_sunk_from(map, &piece);
		piece.flags = PIECE_HINT;
		if (piece.block != BLOCK_NONE)
			vec_push(&map->pieces, piece);
	}
}

/* A jump from a later line that closes no loop leads to a tail that the compiler may have merged with another. */
static void flag_merged_tails(struct source_map *map)
{
	struct block_table *table = &map->survey->blocks;
	CLEANUP(freep) struct code_place *first = xcalloc(table->blocks.count + 1, sizeof(*first));
	CLEANUP(freep) struct code_place *last = xcalloc(table->blocks.count + 1, sizeof(*last));

	vec_each(piece, &map->pieces) {
		if (piece->flags & PIECE_HINT || !piece->place.line)
			continue;
		last[piece->block] = piece->place;
		if (compare_places(map, piece->place, first[piece->block]) >= 0)
			first[piece->block] = piece->place;
	}
	for (uint32_t from = 0; from < table->blocks.count; from++) {
		const uint32_t successors[] = { map->notes[from].next, map->notes[from].target };

		for (size_t i = 0; i < ARRAY_SIZE(successors); i++) {
			const uint32_t to = successors[i];

			if (to != BLOCK_NONE && source_map_dominator(map, to) != from &&
			    compare_places(map, first[to], last[from]) < 0 &&
			    source_map_common_dominator(map, from, to, BLOCK_NONE) != to)
				table->blocks.items[to].flags |= BLOCK_SHARED;
		}
		if (table->blocks.items[from].flags & BLOCK_UNPROVEN)
			table->blocks.items[from].flags |= BLOCK_SHARED;
	}
}

void source_map_doubt_moved_code(struct source_map *map)
{
	find_depths(map);
	flag_merged_tails(map);
	doubt_moved_code(map);
}
