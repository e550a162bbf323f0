/* Tells a function that another build has only moved from one that it has changed. */
#include "analysis/binary/blocks/graph.h"
#include "common/base/map.h"

/* In a program at a fixed address, any four bytes of an instruction that look like one of its addresses may be one. */
static void blank_absolute(const struct elf_file *file, uint8_t *bytes, size_t size)
{
	for (size_t at = 1; at + sizeof(uint32_t) <= size; at++)
		vec_each(header, &file->program_headers)
			if (header->p_type == PT_LOAD && word_of(bytes + at) - header->p_vaddr <= header->p_memsz)
				memset(bytes + at, 0, sizeof(uint32_t));
}

static void blank_x86(const struct elf_file *file, const struct instruction *instruction, uint8_t *bytes)
{
	const uint32_t distance = (uint32_t)(instruction->target - instruction->vaddr - instruction->size);
	uint8_t *field =
		instruction->target ? memmem(bytes + 1, instruction->size - 1U, &distance, sizeof(distance)) : NULL;

	if (field)
		memset(field, 0, sizeof(distance));
	else if (file->header.e_type == ET_EXEC)
		blank_absolute(file, bytes, instruction->size);
}

/* `pages` has a bit for each register that adrp has set: an offset from one is the rest of an address. */
static void blank_aarch64(const struct instruction *instruction, uint8_t *bytes, uint32_t *pages)
{
	uint32_t word = word_of(bytes);

	if ((word & 0x9f000000) == 0x90000000) {
		*pages |= 1U << (word & 31);
		word &= 0x9f00001f;
	} else if (instruction->target) {
		word &= (word & 0x7c000000) == 0x14000000 ? 0xfc000000 : 0x9f00001f;
	} else if (((word & 0xffc00000) == 0x91000000 || (word & 0x3b000000) == 0x39000000) &&
		   *pages >> (word >> 5 & 31) & 1) {
		word &= 0xffc003ff;
	}
	memcpy(bytes, &word, sizeof(word));
}

uint64_t block_graph_shape(const struct block_graph *graph, const struct flow_graph *code)
{
	const struct elf_file *file = graph->program.file;
	uint64_t shape = code->function->size;
	uint32_t pages = 0;

	vec_each(instruction, &code->instructions) {
		const bool stays =
			instruction_jumps(instruction) && function_holds(code->function, instruction->target);
		uint64_t words[2] = { 0 };

		memcpy(words, instruction_bytes(code, instruction), instruction->size);
		if (!stays && file->header.e_machine == EM_X86_64)
			blank_x86(file, instruction, (uint8_t *)words);
		else if (!stays)
			blank_aarch64(instruction, (uint8_t *)words, &pages);
		shape = hash_word(hash_word(shape + words[0]) + words[1] + 1);
	}
	return shape;
}
