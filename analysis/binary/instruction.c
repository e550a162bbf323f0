#include <elf.h>

#include "analysis/binary/instruction_set.h"

struct disassembler {
	const struct instruction_set *set;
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

struct instruction disassembler_decode(struct disassembler *disassembler, const uint8_t *code, size_t size,
				       uint64_t vaddr)
{
	return disassembler->set->decode(code, size, vaddr);
}

struct effect disassembler_effect(struct disassembler *disassembler, const uint8_t *code,
				  const struct instruction *instruction)
{
	return instruction->flow == FLOW_INVALID ? EFFECT_UNKNOWN : disassembler->set->effect(code, instruction);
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
