#include "analysis/binary/code/disassembler.h"

#include <elf.h>

#include "common/base/map.h"

#define SHAPE_BITS 16

/* An x86 instruction that is known, from its first four bytes, to lead on to the next and to name no address. */
struct shape {
	uint32_t bytes;
	uint8_t size; /* 0 in a free slot */
};

struct disassembler {
	const struct instruction_set *set;
	struct shape shapes[1 << SHAPE_BITS]; /* by a hash of their bytes */
};

int disassembler_new(uint16_t machine, struct disassembler **ret, struct error *err)
{
	if (machine != EM_X86_64 && machine != EM_AARCH64)
		return error_set(err, -ENOTSUP,
				 "the binary is for ELF machine %u, and only x86-64 and AArch64 can be disassembled",
				 machine);
	*ret = xcalloc(1, sizeof(**ret));
	(*ret)->set = machine == EM_X86_64 ? &instruction_set_x86_64 : &instruction_set_aarch64;
	return 0;
}

void disassembler_free(struct disassembler *disassembler)
{
	free(disassembler);
}

/*
 * One opcode byte, after REX at most, leaves room in four bytes for all that decides the length: ModRM and SIB. An
 * operand relative to the PC names an address even if that is 0, as the ELF header's is.
 */
static bool is_plain(const uint8_t *code)
{
	const uint8_t *at = code + ((code[0] & 0xf0) == 0x40), opcode = at[0], modrm = at[1];

	return (modrm & 0xc7) != 5 &&
	       ((opcode < 0x40 && (opcode & 7) < 6) || (opcode >= 0x80 && opcode <= 0x8d) ||
		(opcode >= 0xb0 && opcode <= 0xbf) || opcode == 0x63 || opcode == 0xc6 || opcode == 0xc7);
}

/* Compilers use few instructions over and over, and the decoder would take most of the time of a pass over code. */
static struct instruction decode_x86(struct disassembler *disassembler, const uint8_t *code, size_t size,
				     uint64_t vaddr)
{
	const uint32_t bytes = word_of(code);
	const int32_t distance = (int32_t)word_of(code + 1);

	if (code[0] == 0xe8)
		return (struct instruction){ vaddr, vaddr + 5 + (uint64_t)distance, .size = 5, .flow = FLOW_CALL };

	struct shape *shape = &disassembler->shapes[hash_word(bytes) >> (64 - SHAPE_BITS)];

	if (shape->size && shape->bytes == bytes)
		return (struct instruction){ .vaddr = vaddr, .size = shape->size };

	const struct instruction instruction = disassembler->set->decode(code, size, vaddr);

	if (instruction.flow == FLOW_NEXT && !instruction.target && !instruction.padding &&
	    (instruction.size <= sizeof(bytes) || is_plain(code)))
		*shape = (struct shape){ bytes, instruction.size };
	return instruction;
}

struct instruction disassembler_decode(struct disassembler *disassembler, const uint8_t *code, size_t size,
				       uint64_t vaddr)
{
	if (disassembler->set == &instruction_set_x86_64 && size >= INSTRUCTION_MAX)
		return decode_x86(disassembler, code, size, vaddr);
	return disassembler->set->decode(code, size, vaddr);
}

struct effect disassembler_effect(struct disassembler *disassembler, const uint8_t *code,
				  const struct instruction *instruction)
{
	return instruction->flow == FLOW_INVALID ? EFFECT_UNKNOWN : disassembler->set->effect(code, instruction);
}

unsigned disassembler_fit(struct disassembler *disassembler, const uint8_t *code, const struct instruction *instruction)
{
	return instruction->flow == FLOW_INVALID ? 0 : disassembler->set->fit(code, instruction);
}

char *disassembler_format(struct disassembler *disassembler, const uint8_t *code, size_t size, uint64_t vaddr,
			  const char *label)
{
	const struct instruction instruction = disassembler_decode(disassembler, code, size, vaddr);

	if (instruction.flow == FLOW_INVALID)
		return xstrdup("(bad)");
	if (!instruction_jumps(&instruction) && instruction.flow != FLOW_CALL)
		label = NULL;
	return disassembler->set->format(code, &instruction, label);
}
