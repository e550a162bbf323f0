/*
 * ULEB128 numbers: the source functions, the lines and the blocks, each list after its length, and then eight bytes for
 * each shape. Most fields are a step from the item before, but a dominator is one from its own block.
 */
#include "analysis/binary/blocks/codec.h"

#include "analysis/binary/steps.h"

static void encode_source(const struct block_table *table, struct bytes *out)
{
	struct source_function last_function = { 0 };
	struct block_line last = { 0 };

	bytes_append_uleb(out, table->source_functions.count);
	vec_each(function, &table->source_functions) {
		append_step(out, last_function.name, function->name);
		append_step(out, last_function.file, function->file);
		append_step(out, last_function.line, function->line);
		append_step(out, function->line, function->last_line);
		append_step(out, last_function.leader, function->leader);
		bytes_append_uleb(out, function->traceless);
		last_function = *function;
	}
	bytes_append_uleb(out, table->lines.count);
	vec_each(line, &table->lines) {
		append_step(out, last.file, line->file);
		append_step(out, last.line, line->line);
		append_step(out, last.source_function, line->source_function);
		bytes_append_uleb(out, line->is_certain | line->is_hint << 1);
		last = *line;
	}
}

void block_table_encode(const struct block_table *table, struct bytes *out)
{
	struct surveyed_block last = { 0 };

	encode_source(table, out);
	bytes_append_uleb(out, table->blocks.count);
	for (uint32_t i = 0; i < table->blocks.count; i++) {
		const struct surveyed_block *block = &table->blocks.items[i];

		bytes_append_uleb(out, block->vaddr - (last.vaddr + last.size));
		bytes_append_uleb(out, block->size);
		append_step(out, last.function, block->function);
		append_step(out, i, block->dominator == BLOCK_NONE ? i : block->dominator);
		append_step(out, last.first_line + last.line_count, block->first_line);
		bytes_append_uleb(out, block->line_count);
		bytes_append_uleb(out, block->flags);
		last = *block;
	}
	bytes_append(out, table->shapes.items, table->shapes.count * sizeof(uint64_t));
}

/* Each item takes at least `fields` bytes, which bounds what a damaged length can allocate. */
static size_t take_length(struct cursor *c, size_t fields)
{
	return take_number(c, (uint32_t)(c->left / fields));
}

static void decode_source_functions(struct cursor *c, struct survey *survey)
{
	struct source_function function = { 0 };

	for (size_t left = take_length(c, 6); left && !c->bad; left--) {
		function.name = take_step(c, function.name);
		function.file = take_step(c, function.file);
		function.line = take_step(c, function.line);
		function.last_line = take_step(c, function.line);
		function.leader = take_step(c, function.leader);
		function.traceless = take_number(c, 1);
		c->bad |= function.name >= survey->strings.count || function.file >= survey->strings.count ||
			  (function.leader != SURVEY_NONE && function.leader >= survey->functions.count);
		vec_push(&survey->blocks.source_functions, function);
	}
}

static void decode_lines(struct cursor *c, struct survey *survey)
{
	struct block_table *table = &survey->blocks;
	struct block_line line = { 0 };
	size_t left = take_length(c, 4);

	vec_reserve(&table->lines, left);
	for (; left && !c->bad; left--) {
		line.file = take_step(c, line.file);
		line.line = take_step(c, line.line);
		line.source_function = take_step(c, line.source_function);

		const uint32_t bits = take_number(c, 3);

		line.is_certain = bits & 1;
		line.is_hint = bits & 2;
		c->bad |= line.file >= survey->strings.count || line.source_function >= table->source_functions.count;
		vec_push(&table->lines, line);
	}
}

static bool lies_in_function(const struct survey *survey, const struct surveyed_block *block)
{
	if (block->function >= survey->functions.count)
		return false;

	const struct surveyed_function *function = &survey->functions.items[block->function];
	const uint64_t offset = block->vaddr - function->vaddr;

	return block->size && offset < function->size && block->size <= function->size - offset;
}

static void decode_blocks(struct cursor *c, struct survey *survey)
{
	struct block_table *table = &survey->blocks;
	struct surveyed_block block = { 0 };
	const size_t count = take_length(c, 7);
	uint64_t line_count = 0;

	vec_reserve(&table->blocks, count);
	for (uint32_t i = 0; i < count && !c->bad; i++) {
		const uint64_t end = block.vaddr + block.size;

		block.vaddr = end + cursor_uleb(c);
		block.size = take_number(c, UINT32_MAX);
		block.function = take_step(c, block.function);
		block.dominator = take_step(c, i);
		block.first_line = take_step(c, block.first_line + block.line_count);
		block.line_count = take_number(c, UINT32_MAX);
		block.flags = (uint8_t)take_number(c, UINT8_MAX);
		line_count += block.line_count;
		c->bad |= block.vaddr < end || !lies_in_function(survey, &block) || block.dominator >= count ||
			  (uint64_t)block.first_line + block.line_count > table->lines.count ||
			  line_count > table->lines.count;
		if (block.dominator == i)
			block.dominator = BLOCK_NONE;
		vec_push(&table->blocks, block);
	}
}

static bool has_circle(const struct block_table *table)
{
	CLEANUP(freep) uint32_t *walks = xcalloc(table->blocks.count + 1, sizeof(*walks));

	for (uint32_t i = 0; i < table->blocks.count; i++) {
		uint32_t at = i;

		for (; at != BLOCK_NONE && !walks[at]; at = table->blocks.items[at].dominator)
			walks[at] = i + 1;
		if (at != BLOCK_NONE && walks[at] == i + 1)
			return true;
	}
	return false;
}

bool block_table_decode(struct cursor c, struct survey *survey)
{
	decode_source_functions(&c, survey);
	decode_lines(&c, survey);
	decode_blocks(&c, survey);
	for (size_t i = 0; i < survey->functions.count; i++)
		vec_push(&survey->blocks.shapes, cursor_u64(&c));
	return !c.bad && !c.left && survey->blocks.blocks.count && !has_circle(&survey->blocks);
}
