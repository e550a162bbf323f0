#include "analysis/binary/blocks/source.h"

#include "analysis/binary/blocks/source_map.h"

struct writer {
	struct source_map *map;
	struct block_table *table;
	uint32_t *positions;  /* by function in the map: 1 + its position in the table, or 0 */
	struct map last_uses; /* from a hash of a line to the last block that has it */
	struct surveyed_block *block;
};

static uint32_t write_function(struct writer *w, uint32_t position)
{
	struct survey *survey = w->map->survey;
	const struct mapped_source *function = &w->map->functions.items[position];

	if (!w->positions[position]) {
		const uint32_t name =
			function->leader == SURVEY_NONE
				? string_table_add(&survey->strings, function->name, strlen(function->name))
				: survey->functions.items[function->leader].source_name;

		vec_push(&w->table->source_functions, { name, function->file, function->line, function->last_line,
							function->leader, function->is_traceless });
		w->positions[position] = (uint32_t)w->table->source_functions.count;
	}
	return w->positions[position] - 1;
}

/* Each line stands once in a block. Its `source_function` comes as a position in the map. */
static void write_line(struct writer *w, struct block_line line)
{
	const enum doubt doubt = w->map->functions.items[line.source_function].doubt;
	const uint64_t key =
		hash_word((uint64_t)line.file << 32 | line.line) + 2ULL * line.source_function + line.is_certain;

	if (!line.file || !line.line || map_put(&w->last_uses, key, w->block) == w->block)
		return;
	line.is_certain &= doubt != DOUBT_ALL;
	line.source_function = write_function(w, line.source_function);
	vec_push(&w->table->lines, line);
}

static void write_piece(struct writer *w, struct piece piece)
{
	const struct source_map *map = w->map;

	do {
		const uint32_t position = map->copies.items[piece.place.copy].function;
		const struct mapped_source *function = &map->functions.items[position];
		const bool is_hint = piece.flags & PIECE_HINT;

		if (piece.place.line && piece.file)
			write_line(w, (struct block_line){ piece.file, piece.place.line, position,
							   !source_map_is_foreign(map, &piece), is_hint });
		else if (is_hint)
			write_line(w, (struct block_line){ function->file, function->line, position, true, true });
	} while (source_map_step_out(map, &piece));
}

static void reverse_lines(struct block_line *first, struct block_line *end)
{
	for (; end - first > 1; first++) {
		const struct block_line moved = *first;

		*first = *--end;
		*end = moved;
	}
}

/* A line stands where its last code does, so that the block's branch comes last. */
static void write_block(struct writer *w, const struct piece *pieces, size_t count)
{
	w->block->first_line = (uint32_t)w->table->lines.count;
	for (size_t i = count; i--;) {
		const size_t first = w->table->lines.count;

		if (pieces[i].flags & PIECE_HINT)
			continue;
		write_piece(w, pieces[i]);
		reverse_lines(w->table->lines.items + first, w->table->lines.items + w->table->lines.count);
	}
	reverse_lines(w->table->lines.items + w->block->first_line, w->table->lines.items + w->table->lines.count);
	/* Code without a line counts as a hint at the start of its function. */
	for (size_t i = 0; i < count; i++) {
		struct piece piece = pieces[i];

		piece.flags |= PIECE_HINT;
		if (pieces[i].flags & PIECE_HINT || !piece.place.line)
			write_piece(w, piece);
	}
}

static void write_table(struct source_map *map)
{
	struct writer w = { map, &map->survey->blocks, xcalloc(map->functions.count + 1, sizeof(uint32_t)) };
	size_t piece = 0, hint = 0;

	source_map_sort(map);
	vec_reserve(&w.table->lines, map->pieces.count);
	for (uint32_t i = 0; i < w.table->blocks.count; i++) {
		const size_t first = piece;

		while (piece < map->pieces.count && map->pieces.items[piece].block == i)
			piece++;
		w.block = &w.table->blocks.items[i];
		write_block(&w, map->pieces.items + first, piece - first);
		for (; hint < map->hints.count && map->hints.items[hint].block == i; hint++) {
			const struct loose_hint *loose = &map->hints.items[hint];

			write_line(&w, (struct block_line){ loose->file, loose->line, loose->function, !loose->is_doubt,
							    true });
		}
		w.block->line_count = (uint32_t)w.table->lines.count - w.block->first_line;
	}
	map_clear(&w.last_uses);
	free(w.positions);
}

void block_table_add_source(struct survey *survey, struct elf_file *file, const struct layout *layout,
			    struct debug_info *info)
{
	struct source_map map = { survey, layout, xcalloc(survey->blocks.blocks.count + 1, sizeof(*map.notes)) };

	for (size_t i = 0; i < survey->blocks.blocks.count; i++)
		map.notes[i].next = map.notes[i].target = BLOCK_NONE;
	source_map_read(&map, file, info);
	if (map.pieces.count) {
		source_map_doubt_functions(&map);
		source_map_doubt_moved_code(&map);
		source_map_doubt_lost_code(&map);
		source_map_doubt_merged_calls(&map);
		write_table(&map);
	}
	free(map.notes);
	vec_clear(&map.functions);
	vec_clear(&map.copies);
	pieces_clear(&map.pieces);
	vec_clear(&map.hints);
	vec_clear(&map.calls);
	vec_clear(&map.labels);
}
